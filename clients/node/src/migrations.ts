// Creates and upgrades the consumer's tables. The files, the lock and the record of versions are those of the Go package migrations.
import type { Connection } from "./connection.js";
import type { Database } from "./database.js";
import { OutfeedError } from "./errors.js";
import { migrationFiles } from "./migration-files.js";
import type { Schema } from "./schema.js";

const LOCK = `
  begin isolation level read committed; set local statement_timeout = 0; set local lock_timeout = 0;
  select pg_advisory_xact_lock(1869968486, 0)`;
const TIMEOUT_MS = 600_000;
/** The version of tables that have neither a row nor a view to tell it. */
const FIRST_RELEASE = 3;

/** Takes no lock and runs no DDL if the tables are current. */
export async function migrate(database: Database, signal: AbortSignal): Promise<void> {
  const { schema } = database;
  const recorded = await database.use((connection) => recordedVersion(connection, schema));
  if (recorded === migrationFiles.length) {
    return;
  }
  await database.use(async (connection) => {
    const abandon = (): void => {
      connection.destroy(new Error("the migration is abandoned"));
    };
    signal.addEventListener("abort", abandon);
    try {
      await connection.query(LOCK);
      await connection.query(await script(connection, schema));
    } catch (failure) {
      abandon();
      throw failure;
    } finally {
      signal.removeEventListener("abort", abandon);
    }
  }, TIMEOUT_MS);
}

async function script(connection: Connection, schema: Schema): Promise<string> {
  const recorded = await recordedVersion(connection, schema);
  const version = recorded || known(await bareVersion(connection, schema));
  const parts = version === 0 ? [creation(schema)] : [];
  parts.push(...migrationFiles.slice(version));
  for (let next = recorded + 1; next <= migrationFiles.length; next++) {
    parts.push(`insert into outfeed.migrations (set_name, version) values ('consumer', ${next});`);
  }
  if (version < migrationFiles.length) {
    parts.push(`create or replace view outfeed.consumer_version as select ${migrationFiles.length} as version;`);
  }
  return [...parts, "commit"].join("\n");
}

/** Avoids IF NOT EXISTS, which needs the right to create a schema even when a DBA has made it already. */
function creation({ name }: Schema): string {
  return `
    do $$ begin
      if not exists (select from pg_catalog.pg_namespace where nspname = '${name}') then create schema "${name}"; end if;
    end $$;
    create table if not exists outfeed.migrations (set_name text, version integer, primary key (set_name, version));`;
}

async function recordedVersion(connection: Connection, schema: Schema): Promise<number> {
  const names = await relations(connection, schema);
  if (!names.includes("migrations")) {
    return 0;
  }
  return known(await versionBy(connection, "select max(version) as version from outfeed.migrations where set_name = 'consumer'"));
}

/** The version of tables that came without their rows, as from a dump of the schema alone. */
async function bareVersion(connection: Connection, schema: Schema): Promise<number> {
  const names = await relations(connection, schema);
  if (!names.includes("checkpoints")) {
    return 0;
  }
  // A restore adds this key after the rows.
  if (!names.includes("migrations_pkey")) {
    throw new Error("the tables are incomplete; is a restore running?");
  }
  return names.includes("consumer_version") ? versionBy(connection, "select version from outfeed.consumer_version") : FIRST_RELEASE;
}

async function versionBy(connection: Connection, query: string): Promise<number> {
  const { rows } = await connection.query<{ version: number | null }>(query);
  return rows[0]?.version ?? 0;
}

async function relations(connection: Connection, schema: Schema): Promise<string[]> {
  const query = "select relname from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace where nspname = $1";
  const { rows } = await connection.query<{ relname: string }>(query, schema.name);
  return rows.map((row) => row.relname);
}

function known(version: number): number {
  if (version > migrationFiles.length) {
    const message = `the consumer's tables are at version ${version}, and this library knows ${migrationFiles.length}; upgrade it`;
    throw new OutfeedError("NEWER_SCHEMA", message);
  }
  return version;
}
