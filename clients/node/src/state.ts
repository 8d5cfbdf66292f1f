import { StateStatus } from "./generated/outfeed/v1/feed_service.js";
import { parseJson, type NumberReader } from "./json.js";

/** What an entity is now, which can be newer than its event. */
export class State {
  constructor(
    readonly status: StateStatus,
    /** Exact JSON if the state is found, and otherwise empty. */
    readonly text: string,
  ) {}

  get found(): boolean {
    return this.status === StateStatus.STATE_STATUS_FOUND;
  }

  /** The entity is deleted, or has another key or tenant. No other status is a reason to delete a copy. */
  get gone(): boolean {
    return this.status === StateStatus.STATE_STATUS_ENTITY_GONE;
  }

  /** Parses the state as {@link parseJson} does. It throws unless the state is found. */
  json(readNumber?: NumberReader): unknown {
    if (this.status === StateStatus.STATE_STATUS_UNSPECIFIED) {
      throw new Error("there is no state, since the query lacks `state: true`");
    }
    if (!this.found) {
      throw new Error(`there is no state: ${StateStatus[this.status]}`);
    }
    return parseJson(this.text, readNumber);
  }
}
