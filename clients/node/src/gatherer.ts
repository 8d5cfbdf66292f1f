import { FeedEvent } from "./event.js";
import type { SubscribeResponse } from "./generated/outfeed/v1/feed_service.js";
import type { Logger } from "./settings.js";

/** Events in id order, in whole transactions. Only a transaction of more than 10,000 events or 64 MiB comes in parts. */
export interface Batch {
  /** Empty at the start and in heartbeats. */
  readonly events: readonly FeedEvent[];
  /** Resumes after this batch. Store it once the events are handled. */
  readonly cursor: string;
  /** The id that the cursor stands at, which a filter can put above the last event's. */
  readonly position: bigint;
  /** The position has reached the feed's head. */
  readonly caughtUp: boolean;
}

const MAX_EVENTS = 10_000;
const MAX_BYTES = 64 << 20;

/** The cursor for an id at or before another cursor's position. */
export function cursorAt(id: bigint, cursor: string): string {
  return `${id}.${cursor.slice(cursor.indexOf(".") + 1)}`;
}

/** Turns responses into batches, by holding back a transaction that may go on. */
export class Gatherer {
  private held: FeedEvent[] = [];
  private heldBytes = 0;
  /** The transaction that goes in parts. */
  private split = 0n;

  constructor(private readonly logger: Logger) {}

  get isHolding(): boolean {
    return this.held.length > 0;
  }

  /** Returns nothing if there is no event to hand out, and no cursor either. */
  add(response: SubscribeResponse, bytes: number): Batch | undefined {
    const events = this.held;
    for (const message of response.events) {
      events.push(new FeedEvent(message));
    }
    this.held = events.splice(response.transactionContinues ? this.countReady(events, bytes) : events.length);
    const { cursor, position, caughtUp } = response;
    if (!this.isHolding) {
      this.heldBytes = 0;
      return { events, cursor, position, caughtUp };
    }
    const last = events.at(-1);
    return last && { events, cursor: cursorAt(last.id, cursor), position: last.id, caughtUp: false };
  }

  /** Counts the events that need not wait for the rest of the last transaction. */
  private countReady(events: readonly FeedEvent[], bytes: number): number {
    const transaction = events.at(-1)?.transactionId ?? this.split;
    const start = events.findLastIndex((event) => event.transactionId !== transaction) + 1;
    this.heldBytes = start > 0 ? 0 : this.heldBytes + bytes;
    if (transaction !== this.split && (events.length - start > MAX_EVENTS || this.heldBytes > MAX_BYTES)) {
      this.logger.warn(`outfeed: transaction ${transaction} is too large to hand out whole, so it goes in parts`);
      this.split = transaction;
    }
    return transaction === this.split ? events.length : start;
  }
}
