import type { FeedEvent } from "./event.js";
import type { Skip } from "./generated/outfeed/v1/feed_service.js";
import { countKept } from "./skips.js";

/** What a copy is at. On "standby", another copy has the lease. */
export type Phase = "starting" | "standby" | "delivering" | "stopped";

/** How one copy of a consumer is doing. */
export interface ConsumerStatus {
  phase: Phase;
  /** Its subscription is open. */
  subscribed: boolean;
  /** The id up to which every event is handled, once that is known. */
  checkpoint: bigint | undefined;
  /** The feed's events after the checkpoint, whether or not the filter matches them. 0 on standby. */
  lag: number;
  /** The age of the event that is being handled, or 0. */
  delayMs: number;
  /** The present failure, or "". */
  error: string;
  /** How often in a row it has failed to handle what follows the checkpoint. */
  attempts: number;
  /** For how long there has been a failure, or 0. */
  failingMs: number;
}

/** What the parts of a reader know of its status. */
export class Progress {
  subscribed = false;
  checkpoint: bigint | undefined;
  handling: FeedEvent | undefined;
  head = 0n;
  headSeenAt = performance.now();
  skips: readonly Skip[] = [];
  attempts = 0;
  private phase: Phase = "starting";
  private error = "";
  private connectionError = "";
  private failingSince = 0;

  status(): ConsumerStatus {
    const { phase, subscribed, checkpoint, attempts } = this;
    const error = this.error || this.connectionError;
    return {
      phase,
      subscribed,
      checkpoint,
      lag: checkpoint === undefined ? 0 : countKept(this.skips, checkpoint, this.head),
      delayMs: this.handling === undefined ? 0 : Math.max(0, Date.now() - this.handling.time.getTime()),
      error,
      attempts,
      failingMs: error === "" ? 0 : Math.ceil(performance.now() - this.failingSince),
    };
  }

  enter(phase: Phase): void {
    this.phase = phase;
    this.handling = undefined;
    if (phase === "standby") {
      this.checkpoint = undefined;
      this.connectionError = "";
      this.recovered();
    }
  }

  connected(skips: readonly Skip[]): void {
    this.subscribed = true;
    this.connectionError = "";
    this.skips = skips;
  }

  disconnected(cause: string): void {
    this.beginFailure();
    this.connectionError = cause;
  }

  sawHead(head: bigint): void {
    this.head = head;
    this.headSeenAt = performance.now();
  }

  failed(cause: string): void {
    this.beginFailure();
    this.error = cause;
    this.attempts++;
  }

  recovered(): void {
    this.error = "";
    this.attempts = 0;
  }

  private beginFailure(): void {
    if (this.error === "" && this.connectionError === "") {
      this.failingSince = performance.now();
    }
  }
}
