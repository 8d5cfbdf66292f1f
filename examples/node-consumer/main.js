// Keeps the table names (id text primary key, name text) equal to the producer's users. Takes HOST:PORT and a database URL.
import pg from "pg";
import { Consumer, Feed } from "@outfeed/client";

const [address, connectionString] = process.argv.slice(2);
const feed = new Feed({ addresses: [address], token: process.env.OUTFEED_TOKEN });
const pool = new pg.Pool({ connectionString });

async function copy({ entityId, state }, transaction) {
  if (state.gone) {
    await transaction.query("delete from names where id = $1", [entityId]);
  } else {
    const upsert = "insert into names values ($1, $2) on conflict (id) do update set name = excluded.name";
    await transaction.query(upsert, [entityId, state.json().name]);
  }
}

const stop = new AbortController();
process.once("SIGINT", () => stop.abort()).once("SIGTERM", () => stop.abort());
await new Consumer({ name: "names", feed, pool, types: ["users"], state: true, once: copy }).run(stop.signal);
await pool.end();
