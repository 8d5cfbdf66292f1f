// This must compile against the built package. It is never run.
import { sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import pg from "pg";
import { Consumer, Feed, Outbox, fromDrizzle } from "@outfeed/client";
import { FeedServiceClient, type FeedServiceServer } from "@outfeed/client/feed-service";

const pool = new pg.Pool();
const feed = new Feed({ addresses: ["127.0.0.1:7070"], token: process.env.OUTFEED_TOKEN });
const placed = { entityType: "order", entityId: 17n, eventType: "placed" };

await new Outbox().append(await pool.connect(), placed);
await drizzle(pool).transaction((tx) => new Outbox().append(fromDrizzle(tx, sql), [placed]));
await new Consumer({ name: "totals", feed, pool, once: (_, client) => drizzle(client).execute(sql`select`) }).run(AbortSignal.abort());

// @ts-expect-error A consumer has one handler.
new Consumer({ name: "totals", feed, pool, once() {}, atLeastOnce() {} });

feed.client(FeedServiceClient).describe({ entityTypes: [] }, (_, { head }) => head satisfies bigint);

export const subscribe: FeedServiceServer["subscribe"] = (call) => call.request.untilId satisfies bigint;
