import { StateStatus, type Event } from "./generated/outfeed/v1/feed_service.js";
import { parseJson, type NumberReader } from "./json.js";
import { State } from "./state.js";

/** Says that an entity changed. A handler may keep it. */
export class FeedEvent {
  /** Wraps a message of the contract. To test a handler, make one with the generated `Event.create`. */
  constructor(readonly message: Event) {}

  /** The event's position in the feed. Ids rise, and have holes. */
  get id(): bigint {
    return this.message.id;
  }

  /** The id of the first event that its transaction wrote, which a filter or retention may have left out. */
  get transactionId(): bigint {
    return this.message.transactionId || this.message.id;
  }

  /** What happened, such as "created". */
  get eventType(): string {
    return this.message.eventType;
  }

  get entityType(): string {
    return this.message.entityType;
  }

  get entityId(): string {
    return this.message.entityId;
  }

  /** Empty if the entity belongs to no tenant. */
  get tenantId(): string {
    return this.message.tenantId;
  }

  /** When the event was appended. `message.time` has the microseconds too. */
  get time(): Date {
    const { seconds = 0n, nanos = 0 } = this.message.time ?? {};
    return new Date(Number(seconds) * 1000 + Math.floor(nanos / 1e6));
  }

  get contentType(): string {
    return this.message.contentType;
  }

  /** Empty if there is none. */
  get payload(): Buffer {
    return this.message.payload;
  }

  get metadata(): ReadonlyMap<string, string> {
    return this.message.metadata;
  }

  /** Whether erasure has removed the content type, the payload and the metadata. */
  get erased(): boolean {
    return this.message.erased;
  }

  /** Of a table that is tracked with its changes: the columns that an update changed. */
  get changed(): readonly string[] {
    return this.message.changed;
  }

  /** Of such a table: the old values as a JSON object, or "". */
  get previous(): string {
    return this.message.previous;
  }

  /** What the entity is now, if the query has asked for it. */
  get state(): State {
    const { status = StateStatus.STATE_STATUS_UNSPECIFIED, json = "" } = this.message.state ?? {};
    return new State(status, json);
  }

  /** Parses the payload as {@link parseJson} does. It throws if there is none, as after erasure. */
  json(readNumber?: NumberReader): unknown {
    if (this.payload.length === 0) {
      throw new Error(`${this.toString()} ${this.erased ? "is erased" : "has no payload"}`);
    }
    return parseJson(this.payload.toString(), readNumber);
  }

  toString(): string {
    const entity = `${JSON.stringify(this.entityType)} ${JSON.stringify(this.entityId)}`;
    return `event ${this.id} (${JSON.stringify(this.eventType)} of ${entity})`;
  }
}
