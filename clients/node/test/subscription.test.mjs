// These run against servers made of the generated types, which can send what the binary never would.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { promisify } from "node:util";
import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import { EventServiceClient, EventServiceService, StateResponse } from "@outfeed/client/event-service";
import { FeedServiceService, SubscribeResponse } from "@outfeed/client/feed-service";
import { eventually, freeAddress, quickFeed, take } from "./kit.mjs";

async function listen(t, service, methods) {
  const server = new Server();
  server.addService(service, methods);
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure());
  t.after(() => server.forceShutdown());
  return `127.0.0.1:${port}`;
}

/** A feed whose calls of Subscribe are answered by the functions, one each. */
async function feedOf(t, ...answers) {
  const address = await listen(t, FeedServiceService, { subscribe: (call) => answers.shift()(call) });
  return quickFeed({ addresses: [address], heartbeatMs: 60_000 });
}

function response(position, events = [], more = {}) {
  return SubscribeResponse.create({ cursor: `c${position}`, position, events, ...more });
}

test("a busy loop holds the server back, and then gets everything on the same call", async (t) => {
  const total = 400;
  let sent = 0;
  const feed = await feedOf(t, async (call) => {
    call.write(response(0));
    for (let id = 1; id <= total; id++) {
      await promisify(call.write.bind(call))(response(id, [{ id, payload: Buffer.alloc(64 << 10) }]));
      sent++;
    }
  });
  const ids = [];
  for await (const { events } of feed.subscribe()) {
    ids.push(...events.map(({ id }) => Number(id)));
    if (ids.length === 1) {
      const looks = [];
      await eventually(() => {
        looks.unshift(sent);
        assert.equal(looks[20], sent, "the server still sends");
      });
      assert.ok(sent < total / 4, `the server has sent ${sent} responses`);
    }
    if (ids.length === total) {
      break;
    }
  }
  assert.deepEqual(ids, Array.from({ length: total }, (_, i) => i + 1));
  assert.deepEqual(feed.logged, []);
});

test("a transaction comes whole across responses and calls, with ids that a number would round", async (t) => {
  const base = 2n ** 53n;
  const event = (id, transaction) => ({ id: base + id, transactionId: base + transaction });
  const continues = { transactionContinues: true };
  let resumedAt;
  const feed = await feedOf(
    t,
    (call) => {
      call.write(response(base));
      call.write(response(base + 2n, [event(1n, 1n), event(2n, 2n)], continues));
      call.write(response(base + 3n, [event(3n, 2n)], continues));
      call.end();
    },
    (call) => {
      resumedAt = call.request.cursor;
      call.write(response(base + 3n));
      call.write(response(base + 5n, [event(4n, 2n)], { caughtUp: true }));
    },
  );
  const batches = [];
  for await (const { events, cursor, caughtUp } of feed.subscribe()) {
    batches.push([events.map(({ id }) => id - base), cursor]);
    if (caughtUp) {
      break;
    }
  }
  assert.equal(resumedAt, `c${base + 3n}`);
  assert.deepEqual(batches, [[[], `c${base}`], [[1n], `${base + 1n}.c${base + 2n}`], [[2n, 3n, 4n], `c${base + 5n}`]]);
});

test("the signal ends a waiting loop, and its call", async (t) => {
  let cancelled;
  const feed = await feedOf(t, (call) => {
    cancelled = once(call, "cancelled");
    call.write(response(0));
  });
  const stop = new AbortController();
  const batches = feed.subscribe({ signal: stop.signal });
  await batches.next();
  const waiting = batches.next();
  stop.abort();
  assert.deepEqual(await waiting, { done: true, value: undefined });
  await cancelled;
});

test("a dead address is passed over", async (t) => {
  const alive = await listen(t, FeedServiceService, {
    subscribe(call) {
      call.write(response(0));
      call.write(response(1, [{ id: 1 }]));
    },
  });
  const dead = await freeAddress();
  const feed = quickFeed({ addresses: [dead, alive] });
  assert.equal((await take(feed, 1)).length, 1);
  assert.match(feed.logged[0], new RegExp(`${dead}: .*ECONNREFUSED`));
});

test("events out of order, a refusal and a missing service each end the loop with their cause", async (t) => {
  const disordered = await feedOf(t, (call) => {
    call.write(response(0));
    call.write(response(2, [{ id: 2 }, { id: 1 }]));
  });
  await assert.rejects(take(disordered, 1), { reason: "REJECTED", message: /event 1 after 2/ });
  const refusing = await feedOf(t, (call) => call.emit("error", { code: status.INVALID_ARGUMENT, details: "too many types" }));
  await assert.rejects(take(refusing, 1), { reason: "REJECTED", message: "too many types" });
  const other = quickFeed({ addresses: [await listen(t, EventServiceService, {})] });
  await assert.rejects(take(other, 1), { reason: "REJECTED", message: /FeedService/ });
});

test("a server that ignores the filter on changes is an outage", async (t) => {
  const answer = (event) => (call) => {
    call.write(response(0));
    call.write(response(event.id, [event]));
  };
  const feed = await feedOf(t, answer({ id: 1 }), answer({ id: 2, changed: ["name"] }));
  const [first] = await take(feed, 1, { changed: ["name"] });
  assert.equal(first.id, 2n);
  assert.match(feed.logged[0], /cannot filter on changed columns/);
});

test("a generated client has the feed's token", async (t) => {
  const address = await listen(t, EventServiceService, {
    getEvent: ({ request, metadata }, answer) =>
      answer(null, StateResponse.create({ content: { id: String(request.id), authorization: metadata.get("authorization") } })),
  });
  const client = quickFeed({ addresses: [address], token: "sesame" }).client(EventServiceClient);
  t.after(() => client.close());
  const { content } = await promisify(client.getEvent.bind(client))({ id: 2n ** 53n + 1n });
  assert.deepEqual(content, { id: "9007199254740993", authorization: ["Bearer sesame"] });
});
