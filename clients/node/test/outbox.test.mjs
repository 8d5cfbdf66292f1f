import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { integer, pgTable } from "drizzle-orm/pg-core";
import { ExactNumber, Outbox, fromDrizzle } from "@outfeed/client";
import { Producer, take } from "./kit.mjs";

const producer = new Producer();
const outbox = new Outbox();
before(() => producer.start("create table orders (id int primary key)"));
after(() => producer.stop());

const event = (entityType, entityId, more) => ({ entityType, entityId, eventType: "placed", ...more });

/** The entity ids of a type's events, up to one that is appended now. */
async function entitiesOf(type) {
  await producer.transaction((client) => outbox.append(client, event(type, "last")));
  const ids = [];
  for await (const { events } of producer.feed().subscribe({ types: [type] })) {
    ids.push(...events.map(({ entityId }) => entityId));
    if (ids.includes("last")) {
      break;
    }
  }
  return ids.slice(0, -1);
}

test("events commit in their order, with every field and the annotation", async () => {
  const payload = { id: 2n ** 62n, total: new ExactNumber("0.1000000000000000055"), note: "it's \"$1\" \\ outfeed.append 🌍" };
  await producer.transaction(async (client) => {
    await outbox.annotate(client, { actor: "u7" });
    await outbox.append(client, event("full", 2n ** 62n, { tenantId: "acme", payload, metadata: new Map([["__proto__", "text"]]) }));
    await outbox.append(client, Array.from({ length: 300 }, (_, i) => event("full", i, { payloadJson: i === 0 ? "9.90" : undefined })));
  });
  const [first, ...rest] = await take(producer.feed(), 301, { types: ["full"] });
  assert.deepEqual([first.entityId, first.eventType, first.tenantId], ["4611686018427387904", "placed", "acme"]);
  assert.deepEqual(first.json(), payload);
  assert.deepEqual(first.metadata, new Map([["actor", "u7"], ["__proto__", "text"]]));
  assert.ok(Math.abs(first.time - Date.now()) < 600_000);
  assert.deepEqual(rest.map((e) => [e.entityId, e.transactionId]), rest.map((_, i) => [String(i), first.id]));
  assert.equal(rest[0].payload.toString(), "9.90");
  assert.throws(() => rest[1].json(), /has no payload/);
  assert.throws(() => first.state.json(), /lacks `state: true`/);
});

test("nothing is written outside a transaction", async () => {
  const client = await producer.pool.connect();
  for (const outside of [producer.pool, client, fromDrizzle(drizzle(producer.pool), sql)]) {
    await assert.rejects(outbox.append(outside, event("outside", 1)), { name: "OutfeedError", reason: "NO_TRANSACTION" });
    await assert.rejects(outbox.annotate(outside, { actor: "u7" }), { reason: "NO_TRANSACTION" });
  }
  await client.query("begin");
  const forgotten = outbox.append(client, event("outside", 2));
  await Promise.all([client.query("rollback"), assert.rejects(forgotten, { reason: "NO_TRANSACTION", message: /await the call/ })]);
  client.release();
  assert.deepEqual(await entitiesOf("outside"), []);
});

test("events commit and roll back with Drizzle's rows", async () => {
  const orders = pgTable("orders", { id: integer().primaryKey() });
  const place = (id, end) =>
    drizzle(producer.pool).transaction(async (tx) => {
      await tx.insert(orders).values({ id });
      await outbox.annotate(fromDrizzle(tx, sql), { actor: "u7" });
      await outbox.append(fromDrizzle(tx, sql), event("drizzle", id, { payload: { id } }));
      end?.(tx);
    });
  await place(1);
  await assert.rejects(place(2, (tx) => tx.rollback()), /Rollback/);
  assert.deepEqual(await producer.column("select id from orders"), [1]);
  assert.deepEqual(await entitiesOf("drizzle"), ["1"]);
});

test("a bad event names its fault, and none of its call is appended", async () => {
  const cases = [
    [{ tenant: "acme" }, /cannot have the key "tenant"/],
    [{ entityId: undefined }, /entityId is undefined/],
    [{ entityId: 2 ** 53 }, /entityId is 9007199254740992/],
    [{ entityId: "" }, /entity_id/],
    [{ entityId: "half \ud83c" }, /json/],
    [{ entityId: "nul \0" }, /Unicode escape/],
    [{ entityType: "x".repeat(256) }, /entity_type.*255/],
    [{ payload: { total: NaN } }, /cannot hold the NaN/],
    [{ payloadJson: "{" }, /invalid input syntax for type json/],
    [{ payload: 1, payloadJson: "1" }, /both payload and payloadJson/],
    [{ metadata: { attempt: 1 } }, /metadata "attempt" is 1/],
  ];
  for (const [fault, message] of cases) {
    await producer.transaction((client) => assert.rejects(outbox.append(client, [event("bad", 1), event("bad", 2, fault)]), message));
  }
  assert.deepEqual(await entitiesOf("bad"), []);
});

test("an outbox in another schema has to be migrated first", async () => {
  const append = () => producer.transaction((client) => new Outbox({ schema: "billing" }).append(client, event("bill", 1)));
  await assert.rejects(append(), { reason: "NO_OUTBOX", message: /"billing".*outfeed migrate/ });
  await producer.outfeed("migrate", "--schema", "billing");
  await append();
  assert.deepEqual(await producer.column("select entity_type from billing.pending"), ["bill"]);
});

test("pg takes an exact number as a parameter", async () => {
  const total = new ExactNumber("0.1000000000000000055");
  assert.deepEqual(await producer.column("select $1::numeric::text", total), [total.text]);
});
