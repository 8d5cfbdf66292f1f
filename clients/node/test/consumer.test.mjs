// What tests/clients leaves out, since it is particular to Node and pg.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { after, before, describe, it } from "node:test";
import { setTimeout } from "node:timers/promises";
import { ROOT_CONTEXT, context, createTraceState, trace } from "@opentelemetry/api";
import { drizzle } from "drizzle-orm/node-postgres";
import { pgTable, text } from "drizzle-orm/pg-core";
import pg from "pg";
import { Consumer, Outbox } from "@outfeed/client";
import { Producer, eventually } from "./kit.mjs";

const producer = new Producer();
const SETUP = `
  create table seen (type text, entity text, primary key (type, entity) deferrable initially deferred);
  create table users (id int primary key, balance numeric);
  create table people (like users including all)`;
const TRACK = ["users", "people"].map((table) => ({ table, type: table, columns: ["id", "balance"], changes: true }));

// Many applications do this, and the library's ids must not go through it.
pg.types.setTypeParser(pg.types.builtins.INT8, () => assert.fail("the library has selected a bigint"));

const contexts = new AsyncLocalStorage();
context.setGlobalContextManager({ active: () => contexts.getStore() ?? ROOT_CONTEXT, with: (active, work) => contexts.run(active, work) });

/** Appends an event for each entity, in one transaction. */
function append(entityType, ...ids) {
  const events = ids.map((entityId) => ({ entityType, entityId, eventType: "placed" }));
  return producer.transaction((client) => new Outbox().append(client, events));
}

/** Runs a consumer of the type that is its name, until the test ends. */
function start(t, name, options) {
  const stop = new AbortController();
  const feed = producer.feed();
  const pool = new pg.Pool({ connectionString: producer.url, max: 2, application_name: name });
  const consumer = new Consumer({ name, feed, pool, types: [name], ...options });
  const running = consumer.run(stop.signal);
  t.after(async () => {
    stop.abort();
    await Promise.allSettled([running]);
    await pool.end();
  });
  return { consumer, running, stop, logged: feed.logged };
}

const see = (event, client) => client.query("insert into seen values ($1, $2)", [event.entityType, event.entityId]);
const seen = (type) => producer.column("select entity from seen where type = $1 order by entity", type);
const letters = (name) => producer.column("select entity_id || ': ' || error from outfeed.dead_letters where consumer = $1 order by event_id", name);
const becomes = (read, wanted) => eventually(async () => assert.deepEqual(await read(), wanted));

async function reportOf(name) {
  const response = await fetch(`http://${producer.http}/v1/status`);
  const { consumers } = await response.json();
  return consumers.find((consumer) => consumer.name === name);
}

describe("a consumer", { concurrency: 5 }, () => {
  before(() => producer.start(SETUP, { track: TRACK }));
  after(() => producer.stop());

  it("writes through Drizzle in the checkpoint's transaction", async (t) => {
    const table = pgTable("seen", { type: text(), entity: text() });
    let calls = 0;
    await append("drizzle", "a", "b");
    start(t, "drizzle", {
      async once(event, client) {
        await drizzle(client).insert(table).values({ type: event.entityType, entity: event.entityId });
        assert.notEqual(++calls, 2);
      },
    });
    await becomes(() => seen("drizzle"), ["a", "b"]);
    assert.equal(calls, 4);
  });

  it("keeps a handler from ending the transaction, and from using it late", async (t) => {
    const deeds = {
      commit: (client) => client.query("  COMMIT"),
      nest: (client) => drizzle(client).transaction(async () => {}),
      release: (client) => client.release(),
      savepoint: (client) => client.query("savepoint s").then(() => client.query("rollback to savepoint s")),
    };
    let kept;
    await append("guard", ...Object.keys(deeds));
    start(t, "guard", {
      deadLetterAfter: 1,
      async once(event, client) {
        kept = client;
        await see(event, client);
        await deeds[event.entityId](client);
      },
    });
    await becomes(() => seen("guard"), ["savepoint"]);
    assert.match((await letters("guard")).join("|"), /^commit: .*must not run "COMMIT".*\|nest: .*must not run "begin".*\|release: .*must not release/s);
    assert.throws(() => kept.query("select"), /transaction is over/);
  });

  it("stops rather than repeat writes that a hidden commit has let through", async (t) => {
    await append("hidden", "a");
    const { running, consumer } = start(t, "hidden", { once: (_, client) => client.query("select; commit") });
    await assert.rejects(running, { reason: "TRANSACTION_ENDED" });
    assert.deepEqual([consumer.status().phase, consumer.status().checkpoint], ["stopped", 0n]);
  });

  it("stops too if the handler fails after a hidden commit", async (t) => {
    await append("fails", "a");
    const { running } = start(t, "fails", { once: (_, client) => client.query("select; commit; begin; select 1/0") });
    await assert.rejects(running, { reason: "TRANSACTION_ENDED" });
  });

  it("blames the right event for an error that shows only at the end", async (t) => {
    await append("late", "a", "dropped", "b", "twice", "c");
    start(t, "late", {
      deadLetterAfter: 2,
      async once(event, client) {
        await see(event, client);
        if (event.entityId === "dropped") {
          await client.query("select 1/0").catch(() => {});
        } else if (event.entityId === "twice") {
          await see(event, client);
        }
      },
    });
    await becomes(() => seen("late"), ["a", "b", "c"]);
    assert.match((await letters("late")).join("|"), /^dropped: .*aborted[^|]*: division by zero\|twice: duplicate key[^|]*$/);
  });

  it("outlasts the loss of its connections, and blames no event", async (t) => {
    let calls = 0;
    await append("cut", "a");
    start(t, "cut", {
      deadLetterAfter: 1,
      async once(event, client) {
        if (++calls === 1) {
          const ended = once(client, "error");
          await producer.pool.query("select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and application_name = 'cut'");
          await ended;
        }
        await see(event, client);
      },
    });
    await becomes(() => seen("cut"), ["a"]);
    assert.deepEqual(await letters("cut"), []);
  });

  it("lets a slow statement finish, and a handler idle in its transaction", async (t) => {
    await append("slow", "statement");
    await append("idle", "handler");
    const slow = start(t, "slow", { once: (event, client) => client.query("select pg_sleep(4.5)").then(() => see(event, client)) });
    const idle = start(t, "idle", { once: (event, client) => setTimeout(4500).then(() => see(event, client)) });
    await becomes(async () => [await seen("slow"), await seen("idle")], [["statement"], ["handler"]]);
    assert.doesNotMatch([...slow.logged, ...idle.logged].join("\n"), /silent/);
  });

  it("stops although a statement is stuck, and leaves no lock behind", async (t) => {
    await append("locked", "a");
    const statement = "select pg_advisory_xact_lock(7), pg_sleep(600)";
    const { running, stop } = start(t, "locked", { once: (_, client) => client.query(statement) });
    const locks = () => producer.column("select count(*)::int from pg_stat_activity where datname = current_database() and query = $1", statement);
    await becomes(locks, [1]);
    stop.abort();
    await running;
    await becomes(locks, [0]);
  });

  it("shows its failure and a growing lag, in its status and to operators", async (t) => {
    await append("stuck", "a");
    const { consumer, logged } = start(t, "stuck", { atLeastOnce: () => Promise.reject(new Error("no mail", { cause: "refused" })) });
    await eventually(async () => assert.match((await reportOf("stuck")).last_error, /"stuck" "a"\): no mail: refused/));
    await append("stuck", ..."bcdefghij");
    await eventually(async () => assert.equal((await reportOf("stuck")).lag.events, 10));
    const [last] = await producer.column("select max(id)::int from outfeed.events where entity_type = 'stuck'");
    await eventually(() => assert.ok(consumer.status().lag >= last));
    const { phase, attempts, failingMs, delayMs } = consumer.status();
    assert.ok(phase === "delivering" && attempts > 1 && failingMs > 0 && delayMs > 0);
    assert.match(logged.join("\n"), /no mail: refused; retrying\n +at .*consumer\.test\.mjs/);
  });

  it("is listed for operators as a named subscription too", async () => {
    await append("loop", "a");
    for await (const { events, position } of producer.feed().subscribe({ name: "loop", types: ["loop"] })) {
      if (events.length > 0) {
        await eventually(async () => assert.equal((await reportOf("loop")).lag.events, 1));
      } else if (position > 0n) {
        await eventually(async () => assert.equal((await reportOf("loop")).lag.events, 0));
        break;
      }
    }
  });

  it("warns of a type that the producer lacks, in a loop without a name too", async () => {
    const feed = producer.feed();
    for await (const { events } of feed.subscribe({ types: ["userz"] })) {
      assert.deepEqual(events, []);
      await eventually(() => assert.match(feed.logged.join("\n"), /no table or event of the types \["userz"\]/));
      break;
    }
  });

  it("asks about the port of a producer that has never answered", async (t) => {
    const feed = producer.feed({ addresses: [producer.http] });
    start(t, "port", { feed, once() {} });
    await eventually(() => assert.match(feed.logged.join("\n"), /is that its gRPC port/));
  });

  it("tells its handler of a stop, keeps what was done, and blames no event", async (t) => {
    await append("stop", "a", "b");
    const { running, stop } = start(t, "stop", {
      deadLetterAfter: 1,
      atLeastOnce(event, signal) {
        if (event.entityId === "b") {
          stop.abort();
          signal.throwIfAborted();
        }
      },
    });
    await running;
    const at = "select entity_id from outfeed.events join outfeed.checkpoints on id = event_id where consumer = 'stop'";
    assert.deepEqual(await producer.column(at), ["a"]);
    assert.deepEqual(await letters("stop"), []);
    assert.deepEqual(await producer.column("select name from outfeed.sink_leases where name = 'stop'"), []);
  });

  it("retries a dead letter as it was, with the state as it is", async (t) => {
    const attempts = [];
    await producer.pool.query("insert into users values (1, 1)");
    await producer.transaction(async (client) => {
      await new Outbox().annotate(client, { actor: "u7" });
      await client.query("update users set balance = 2");
    });
    start(t, "users", { changed: ["balance"], state: true, deadLetterAfter: 1, once: (event) => assert.notEqual(attempts.push(event), 1) });
    await eventually(async () => assert.equal((await letters("users")).length, 1));
    await producer.pool.query("update users set balance = 12345678901234567890.01");
    await eventually(() => assert.equal(attempts.length, 2));
    await producer.outfeed("dead-letters", "retry", "users", "--all");
    await becomes(() => letters("users"), []);
    const [failed, , retried] = attempts;
    assert.deepEqual([failed.changed, failed.previous, failed.metadata.get("actor")], [["balance"], '{"balance":1}', "u7"]);
    assert.deepEqual({ ...retried.message, state: undefined }, { ...failed.message, state: undefined });
    assert.equal(String(retried.state.json().balance), "12345678901234567890.01");
  });

  it("drops the letters of an erased entity, although its filter leaves the notice out", async (t) => {
    const eventTypes = [];
    await producer.pool.query("insert into people values (1, 1), (2, 1); update people set balance = 2");
    start(t, "people", { changed: ["balance"], deadLetterAfter: 1, atLeastOnce: (event) => assert.fail(String(eventTypes.push(event.eventType))) });
    await becomes(() => letters("people"), ["1: 1", "2: 2"]);
    await producer.outfeed("erase", "--type", "people", "--entity", "1");
    await becomes(() => letters("people"), ["2: 2"]);
    await producer.pool.query("update people set balance = 3 where id = 2");
    await becomes(() => eventTypes, ["updated", "updated", "updated"]);
  });

  it("runs its handler in the trace of the append, with tables in a schema of its own", async (t) => {
    const span = { traceId: "ab".repeat(16), spanId: "cd".repeat(8), traceFlags: 1, traceState: createTraceState("shop=1") };
    await context.with(trace.setSpanContext(ROOT_CONTEXT, span), () => append("traced", "a"));
    await append("traced", "b");
    const spans = [];
    start(t, "traced", { schema: "own", once: () => spans.push(trace.getSpanContext(context.active())) });
    await eventually(() => assert.equal(spans.length, 2));
    const [traced, plain] = spans;
    assert.deepEqual([traced.traceId, traced.spanId, traced.traceFlags], [span.traceId, span.spanId, 1]);
    assert.deepEqual([traced.traceState.serialize(), traced.isRemote, plain], ["shop=1", true, undefined]);
    assert.deepEqual(await producer.column("select consumer from own.checkpoints"), ["traced"]);
  });

  it("refuses tables of a later release", async (t) => {
    await producer.pool.query("create schema later; create table later.migrations as select 'consumer' set_name, 999 as version");
    await assert.rejects(start(t, "later", { schema: "later", once() {} }).running, { reason: "NEWER_SCHEMA", message: /999/ });
  });
});
