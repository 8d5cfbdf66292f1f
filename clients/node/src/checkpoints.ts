import type { Connection } from "./connection.js";
import type { Database } from "./database.js";
import { OutfeedError, Restart } from "./errors.js";
import { marksBeyond, type Mark } from "./marks.js";

/** A row of outfeed.checkpoints, or the lack of one. */
export interface Checkpoint {
  stored: boolean;
  id: bigint;
  cursor: string;
}

export function checkpointAt(id: bigint, cursor: string, marks: readonly Mark[]): Checkpoint {
  return { stored: true, id, cursor: cursor + marksBeyond(marks, id) };
}

/** The cursor to subscribe with, or "" for a bare id. */
export function resumeCursor({ id, cursor }: Checkpoint): string {
  // Release 0.1 stored a checkpoint inside a response as the cursors before and after that response.
  return cursor.replace(/;.*/s, "").replace(/^\S* /, `${id}.`);
}

/** Keeps the lease from being taken until the commit, and ends the transaction of a copy that pauses before it. */
const FENCE = `
  (select set_config('idle_in_transaction_session_timeout', '6000', true) from outfeed.sink_leases
   where name = $1 and holder = $4 for key share) is not null
  and not exists (select from outfeed.purposes p where p.consumer = $1 and (p.filter <> $5 or p.target <> ''))`;

const INSERT = `
  insert into outfeed.checkpoints (consumer, event_id, cursor, moved_at)
  select $1::text, $2, $3, statement_timestamp() where ${FENCE} on conflict do nothing`;

const UPDATE = `
  update outfeed.checkpoints set event_id = $2, cursor = $3, moved_at = statement_timestamp()
  where consumer = $1 and event_id = $6 and cursor = $7 and ${FENCE}`;

/** Reads and moves one consumer's checkpoint. */
export class Checkpoints {
  /** The filter is the stored form of the consumer's purpose. */
  constructor(
    private readonly database: Database,
    private readonly name: string,
    private readonly filter: string,
  ) {}

  async load(): Promise<Checkpoint> {
    const query = "select event_id::text as id, cursor from outfeed.checkpoints where consumer = $1";
    const [row] = await this.database.rows<{ id: string; cursor: string }>(query, this.name);
    if (row?.cursor.startsWith("shards:")) {
      const message = "the name belongs to a group that is split into shards, which this library cannot join; use another name";
      throw new OutfeedError("SHARDED", message);
    }
    return { stored: row !== undefined, id: BigInt(row?.id ?? 0), cursor: row?.cursor ?? "" };
  }

  /** Comes last in its transaction, so that a copy that pauses in its handler holds no lock on the checkpoint. */
  async move(connection: Connection, holder: string, from: Checkpoint, to: Checkpoint): Promise<void> {
    const values = [this.name, to.id, to.cursor, holder, this.filter];
    const moving = from.stored ? connection.query(UPDATE, ...values, from.id, from.cursor) : connection.query(INSERT, ...values);
    const { rowCount } = await moving;
    if (rowCount === 0) {
      throw new Restart("a reset or another copy has taken the checkpoint");
    }
  }
}
