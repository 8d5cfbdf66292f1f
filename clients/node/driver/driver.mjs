// Runs one consumer as tests/clients/doc.go asks.
import { readFileSync } from "node:fs";
import pg from "pg";
import { Consumer, Feed, OutfeedError, stringifyJson } from "@outfeed/client";

const INSERT = `
  insert into handled (copy, event_id, transaction_id, entity_type, entity_id, event_type, tenant_id, payload, state, traceparent)
  values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
  returning exists (select from poison p where p.entity_id = handled.entity_id) as poisoned`;
const OTHER_REASONS = ["REJECTED", "NEWER_SCHEMA", "TRANSACTION_ENDED"];

const setting = (name) => process.env[`DRIVER_${name}`] || undefined;
const list = (name) => setting(name)?.split(",");
const number = (name) => setting(name) && Number(setting(name));

async function record(event, database) {
  const { id, transactionId, entityType, entityId, eventType, tenantId, payload, state, metadata } = event;
  const values = [id, transactionId, entityType, entityId, eventType, tenantId, payload.toString(), textOf(state)];
  const { rows } = await database.query(INSERT, [setting("COPY") ?? "", ...values, metadata.get("traceparent") ?? ""]);
  if (rows[0].poisoned) {
    throw new Error("poisoned");
  }
}

function textOf(state) {
  if (state.found) {
    return stringifyJson(state.json());
  }
  return state.gone ? "gone" : "";
}

async function keepOrder(event, transaction) {
  if (event.eventType === "placed") {
    const { id, total } = event.json(String); // As text, a total keeps its scale too.
    await transaction.query("insert into orders values ($1, $2, $3)", [id, total, event.metadata.get("actor")]);
  } else if (event.eventType === "cancelled") {
    await transaction.query("delete from orders where id = $1", [event.entityId]);
  }
}

function consumer() {
  const pool = new pg.Pool({ connectionString: setting("DB"), max: 3 });
  const modes = {
    once: { once: record },
    effects: { atLeastOnce: (event) => record(event, pool) },
    orders: { once: keepOrder },
  };
  return new Consumer({
    name: setting("NAME"),
    feed: new Feed({
      addresses: list("ADDRS"),
      token: setting("TOKEN"),
      tls: setting("CA") && { ca: readFileSync(setting("CA")) },
      heartbeatMs: number("HEARTBEAT_MS"),
      maxBackoffMs: number("MAX_BACKOFF_MS"),
    }),
    pool,
    types: list("TYPES"),
    tenants: list("TENANTS"),
    changed: list("CHANGED"),
    state: setting("STATE") === "1",
    fromNow: setting("FROM_NOW") === "1",
    deadLetterAfter: number("DEAD_LETTER_AFTER"),
    ...modes[setting("MODE") ?? "once"],
  });
}

const stop = new AbortController();
process.on("SIGTERM", () => stop.abort());
try {
  const running = consumer();
  console.log("started");
  await running.run(stop.signal);
  console.log("stopped");
  process.exit(0);
} catch (error) {
  const named = error instanceof OutfeedError && !OTHER_REASONS.includes(error.reason);
  console.log(`failed: ${named ? error.reason : "OTHER"}: ${error.message}`);
  process.exit(1);
}
