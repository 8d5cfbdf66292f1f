import type { Connection, Value } from "./connection.js";
import type { Database } from "./database.js";
import { Restart } from "./errors.js";
import { FeedEvent } from "./event.js";
import { describe } from "./failures.js";
import { readMetadata, writeMetadata } from "./letter-metadata.js";

const LETTER = "consumer = $1 and event_id = $2 and time = $3";

const ADD = `
  insert into outfeed.dead_letters as l (consumer, event_id, time, transaction_id, entity_type, entity_id, event_type,
    tenant_id, content_type, payload, metadata, error, attempts, failed_at)
  values ($1, $2, $3, $4, $5, $6, $7, $8, $9, nullif($10, ''::bytea), $11, $12, $13, statement_timestamp())
  on conflict (consumer, event_id, time) do update
  set error = excluded.error, failed_at = excluded.failed_at, attempts = l.attempts + excluded.attempts`;

const MARKED = `
  select event_id::text as id, transaction_id::text, (extract(epoch from time) * 1000000)::bigint::text as micros,
    entity_type, entity_id, event_type, tenant_id, content_type, coalesce(encode(payload, 'base64'), '') as payload, metadata
  from outfeed.dead_letters where consumer = $1 and retry order by event_id limit 16`;

interface Row {
  id: string;
  transaction_id: string;
  micros: string;
  entity_type: string;
  entity_id: string;
  event_type: string;
  tenant_id: string;
  content_type: string;
  payload: string;
  metadata: string;
}

/** The events that one consumer gave up on. */
export class Letters {
  constructor(
    private readonly database: Database,
    private readonly name: string,
  ) {}

  async add(connection: Connection, event: FeedEvent, failure: unknown, attempts: number): Promise<void> {
    const { transactionId, entityType, entityId, eventType, tenantId, contentType, payload } = event;
    const content = [transactionId, entityType, entityId, eventType, tenantId, contentType, payload, writeMetadata(event.message)];
    await connection.query(ADD, ...this.keyOf(event), ...content, describe(failure), attempts);
  }

  /** Drops the letters that still hold what erasure has removed. */
  async erase(connection: Connection, notice: FeedEvent): Promise<void> {
    const statement = `
      delete from outfeed.dead_letters
      where consumer = $1 and entity_type = $2 and entity_id = $3 and tenant_id = $4 and event_id < $5`;
    await connection.query(statement, this.name, notice.entityType, notice.entityId, notice.tenantId, notice.id);
  }

  /** The first few that an operator has marked for another attempt. */
  async marked(): Promise<FeedEvent[]> {
    const rows = await this.database.rows<Row>(MARKED, this.name);
    return rows.map(eventOf);
  }

  async removeRetried(connection: Connection, event: FeedEvent): Promise<void> {
    const { rowCount } = await connection.query(`delete from outfeed.dead_letters where ${LETTER} and retry`, ...this.keyOf(event));
    if (rowCount === 0) {
      throw new Restart("another copy has taken a dead letter, or an operator has dropped it");
    }
  }

  async failedAgain(event: FeedEvent, failure: unknown): Promise<void> {
    const update = `update outfeed.dead_letters set retry = false, error = $4, attempts = attempts + 1, failed_at = now() where ${LETTER}`;
    await this.database.change(update, ...this.keyOf(event), describe(failure));
  }

  private keyOf(event: FeedEvent): Value[] {
    const micros = Math.floor((event.message.time?.nanos ?? 0) / 1000) % 1000;
    return [this.name, event.id, event.time.toISOString().replace("Z", `${String(micros).padStart(3, "0")}Z`)];
  }
}

function eventOf(row: Row): FeedEvent {
  const micros = BigInt(row.micros);
  const fraction = ((micros % 1_000_000n) + 1_000_000n) % 1_000_000n;
  return new FeedEvent({
    id: BigInt(row.id),
    transactionId: BigInt(row.transaction_id),
    time: { seconds: (micros - fraction) / 1_000_000n, nanos: Number(fraction) * 1000 },
    entityType: row.entity_type,
    entityId: row.entity_id,
    eventType: row.event_type,
    tenantId: row.tenant_id,
    contentType: row.content_type,
    payload: Buffer.from(row.payload, "base64"),
    state: undefined,
    ...readMetadata(row.metadata),
  });
}
