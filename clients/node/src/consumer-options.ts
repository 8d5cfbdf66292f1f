import type { Pool, PoolClient } from "pg";
import type { FeedEvent } from "./event.js";
import type { Feed } from "./feed.js";
import type { Query } from "./query.js";

/** Writes through the client of the checkpoint's transaction. The signal aborts when the consumer stops or loses its lease. */
export type TransactionHandler = (event: FeedEvent, transaction: PoolClient, signal: AbortSignal) => unknown;

/** Has effects outside the consumer's database. The signal aborts when the consumer stops or loses its lease. */
export type EffectHandler = (event: FeedEvent, signal: AbortSignal) => unknown;

interface CommonOptions extends Query {
  /** Identifies the checkpoint: up to 255 bytes of text. A wider query does not bring back the events before it. */
  name: string;
  feed: Feed;
  /** Of the PostgreSQL that keeps the checkpoint, with two connections to spare. The consumer never ends it. */
  pool: Pool;
  /** Holds the checkpoint's tables, "outfeed" by default. */
  schema?: string | undefined;
  /** Stores an event as a dead letter after so many failed attempts, and passes over it. With 0, the default, it blocks. */
  deadLetterAfter?: number | undefined;
}

interface Once {
  /** Its writes commit once, with the checkpoint. It may be called again after a rollback, so it should have no other effects. */
  once: TransactionHandler;
  atLeastOnce?: undefined;
}

interface AtLeastOnce {
  /** Runs in no transaction, and the checkpoint follows it. After a crash, the latest events come again. */
  atLeastOnce: EffectHandler;
  once?: undefined;
}

export type Handlers = Once | AtLeastOnce;

export type ConsumerOptions = CommonOptions & Handlers;
