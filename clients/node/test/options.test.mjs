import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import pg from "pg";
import * as imported from "@outfeed/client";

const { Consumer, Feed, Outbox } = imported;
const addresses = ["127.0.0.1:1"];

test("ESM and CommonJS get the very same exports", () => {
  const required = createRequire(import.meta.url)("@outfeed/client");
  assert.ok(Object.keys(required).includes("OutfeedError"));
  for (const [name, value] of Object.entries(required)) {
    assert.equal(imported[name], value, name);
  }
});

test("a feed's bad option is named", () => {
  const cases = [
    [{ addresses: [] }, /addresses is empty/],
    [{ addresses: "127.0.0.1:1" }, /addresses .* must be an array/],
    [{ addresses: ["http://127.0.0.1:1"] }, /is not HOST:PORT/],
    [{ addresses: ["127.0.0.1"] }, /is not HOST:PORT/],
    [{ addresses, token: "secret\n" }, /^TypeError: the token has a line break(?!.*secret)/],
    [{ addresses, heartbeatMs: 5 }, /heartbeatMs is 5; use a whole number from 50/],
    [{ addresses, ssl: true }, /cannot have the key "ssl"/],
    [{ addresses, tls: "true" }, /tls/],
    [{ addresses, tls: { ca: "ca.pem" } }, /tls.ca/],
  ];
  for (const [options, message] of cases) {
    assert.throws(() => new Feed(options), message);
  }
});

test("a consumer's bad option is named", async () => {
  const feed = new Feed({ addresses });
  const good = { name: "totals", feed, pool: new pg.Pool(), once() {} };
  const cases = [
    [{ name: "" }, /1 to 255 bytes/],
    [{ name: "a\tb" }, /control characters/],
    [{ tenant: "acme" }, /cannot have the key "tenant"/],
    [{ types: "order" }, /types .* must be an array/],
    [{ tenants: [undefined] }, /an item of tenants is undefined/],
    [{ fromNow: "false" }, /must be true or false/],
    [{ once: undefined }, /needs one handler/],
    [{ atLeastOnce() {} }, /needs one handler/],
    [{ pool: new pg.Client() }, /must be a Pool/],
    [{ pool: new pg.Pool({ max: 1 }) }, /max must be 2 or more/],
    [{ schema: 'a"b' }, /lower-case letters/],
    [{ deadLetterAfter: -1 }, /deadLetterAfter is -1/],
  ];
  for (const [options, message] of cases) {
    assert.throws(() => new Consumer({ ...good, ...options }), message);
  }
  await assert.rejects(new Consumer(good).run({ signal: AbortSignal.abort() }), /takes an AbortSignal/);
  await assert.rejects(feed.subscribe({ type: "order" }).next(), /cannot have the key "type"/);
  assert.throws(() => new Outbox("billing"), /must be an object/);
});
