import { checkKeys, checkText } from "./check.js";
import { OutfeedError } from "./errors.js";
import { sqlState } from "./failures.js";
import { stringifyJson } from "./json.js";
import { Schema } from "./schema.js";
import { withTrace } from "./traces.js";

/** An open PostgreSQL transaction: a client of pg after `begin`, or what {@link fromDrizzle} returns. */
export interface Transaction {
  query(text: string, values: string[]): Promise<{ rows: Record<string, unknown>[] }>;
}

export type Metadata = Readonly<Record<string, string>> | ReadonlyMap<string, string>;

export interface NewEvent {
  entityType: string;
  entityId: string | bigint | number;
  /** What happened, such as "placed". */
  eventType: string;
  tenantId?: string | undefined;
  /** Any value that {@link stringifyJson} can write. */
  payload?: unknown;
  /** JSON text, in place of `payload`. */
  payloadJson?: string | undefined;
  metadata?: Metadata | undefined;
}

const EVENT_KEYS = ["entityType", "entityId", "eventType", "tenantId", "payload", "payloadJson", "metadata"];

/** Outside a transaction each statement has an id of its own, so this selects no row, and nothing is written. */
const SAME_TRANSACTION = "pg_current_xact_id_if_assigned()::text = $2";

const APPEND = `
  select outfeed.append(e->>0, e->>1, e->>2, e->>3, (e->>4)::jsonb, (e->>5)::jsonb)::text
  from jsonb_array_elements($1::text::jsonb) with ordinality events (e, n)
  where ${SAME_TRANSACTION} order by n`;

const ANNOTATE = `select outfeed.annotate($1::text::jsonb)::text where ${SAME_TRANSACTION}`;

/** The SQLSTATEs of a missing schema and a missing function. */
const NOT_INSTALLED = ["3F000", "42883"];

/** Appends events in the caller's PostgreSQL transaction, so that they commit with its rows. */
export class Outbox {
  readonly #schema: Schema;

  /** The schema is "outfeed" by default. */
  constructor(options: { schema?: string | undefined } = {}) {
    checkKeys("the outbox's options", options, ["schema"]);
    this.#schema = new Schema(options.schema);
  }

  /**
   * Appends one event, or many in their order, with the active trace context. Await it before the commit.
   *
   * @throws {OutfeedError} if there is no transaction or no outbox. Other errors of the database come as they are.
   */
  async append(transaction: Transaction, events: NewEvent | readonly NewEvent[]): Promise<void> {
    const rows = [events].flat().map(rowOf);
    if (rows.length > 0) {
      await this.#write(transaction, APPEND, JSON.stringify(rows));
    }
  }

  /** Adds to the metadata of the transaction's later events, those of tracked tables too. It throws as `append` does. */
  async annotate(transaction: Transaction, annotation: Metadata): Promise<void> {
    await this.#write(transaction, ANNOTATE, metadataJson(annotation));
  }

  async #write(transaction: Transaction, statement: string, json: string): Promise<void> {
    const current = await transaction.query("select pg_current_xact_id()::text as id", []);
    const values = [json, String(current.rows[0]?.id)];
    const written = await transaction.query(this.#schema.adapt(statement), values).catch((cause: unknown) => {
      const message = `the outbox in the schema "${this.#schema.name}" is missing or old; run outfeed migrate`;
      throw NOT_INSTALLED.includes(sqlState(cause)) ? new OutfeedError("NO_OUTBOX", message, { cause }) : cause;
    });
    if (written.rows.length === 0) {
      const advice = 'pass the client on which "begin" has run, not the pool, and await the call before the commit';
      throw new OutfeedError("NO_TRANSACTION", `there is no transaction to commit with, so nothing was written; ${advice}`);
    }
  }
}

function rowOf(event: NewEvent): (string | null)[] {
  checkKeys("an event", event, EVENT_KEYS);
  const { entityId } = event;
  const whole = typeof entityId === "bigint" || Number.isSafeInteger(entityId);
  return [
    checkText("entityType", event.entityType),
    whole ? String(entityId) : checkText("entityId", entityId),
    checkText("eventType", event.eventType),
    checkText("tenantId", event.tenantId ?? ""),
    payloadJson(event),
    metadataJson(event.metadata ?? {}),
  ];
}

function payloadJson(event: NewEvent): string | null {
  if (event.payloadJson === undefined) {
    return event.payload === undefined ? null : stringifyJson(event.payload);
  }
  if (event.payload !== undefined) {
    throw new TypeError("an event cannot have both payload and payloadJson");
  }
  return checkText("payloadJson", event.payloadJson);
}

function metadataJson(metadata: Metadata): string {
  if (typeof metadata !== "object" || Array.isArray(metadata)) {
    throw new TypeError("metadata must be an object or a Map of strings");
  }
  const entries: [string, unknown][] = Symbol.iterator in metadata ? [...metadata] : Object.entries(metadata);
  const checked = new Map(entries.map(([key, value]) => [key, checkText(`the metadata ${JSON.stringify(key)}`, value)]));
  return JSON.stringify(Object.fromEntries(withTrace(checked)));
}
