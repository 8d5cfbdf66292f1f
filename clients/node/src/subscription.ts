import { Call } from "./call.js";
import { NOTICE } from "./erasure.js";
import { OutfeedError } from "./errors.js";
import { describe, refusal } from "./failures.js";
import { Gatherer, type Batch } from "./gatherer.js";
import { SubscribeRequest, type SubscribeResponse } from "./generated/outfeed/v1/feed_service.js";
import type { Link } from "./link.js";
import type { Progress } from "./progress.js";
import type { Selection } from "./query.js";
import { lastKept } from "./skips.js";
import { Backoff, pause } from "./time.js";

const MAX_STALLS = 5;

/** Replays a feed and then follows it, as one unbroken sequence of batches over any number of calls. */
export class Subscription {
  private readonly backoff: Backoff;
  private readonly gatherer: Gatherer;
  private call: Call | undefined;
  /** The calls in a row that opened and then fell silent. */
  private stalls = 0;
  private retryAt = 0;

  /** The position and the cursor say where the next call begins. */
  constructor(
    private readonly link: Link,
    private readonly progress: Progress,
    private readonly selection: Selection,
    public position: bigint,
    private cursor: string,
  ) {
    this.backoff = new Backoff(link.settings.maxBackoffMs);
    this.gatherer = new Gatherer(link.settings.logger);
  }

  /** Waits no longer than given, and returns nothing if it has no batch yet. It throws only what waiting cannot mend. */
  async poll(ms: number, signal: AbortSignal): Promise<Batch | undefined> {
    const untilRetry = this.retryAt - performance.now();
    if (untilRetry > 0) {
      await pause(Math.min(untilRetry, ms), signal);
      return undefined;
    }
    const call = this.call ?? this.open();
    try {
      const response = await this.receive(call, ms, signal);
      return response && this.accept(call, response);
    } catch (failure) {
      this.failed(call, failure);
      return undefined;
    }
  }

  /** Ends the call, and leaves the link to its owner. */
  cancel(): void {
    this.call?.cancel();
    this.call = undefined;
    this.progress.subscribed = false;
  }

  private open(): Call {
    const { filter, state, fromNow } = this.selection;
    const request = SubscribeRequest.create({ filter, includeState: state, heartbeatMillis: this.link.settings.heartbeatMs });
    if (this.cursor !== "") {
      request.cursor = this.cursor;
    } else if (this.position !== 0n) {
      request.afterId = this.position;
    } else if (fromNow) {
      request.fromNow = true;
    }
    this.call = new Call(this.link.client(), request);
    return this.call;
  }

  private async receive(call: Call, ms: number, signal: AbortSignal): Promise<SubscribeResponse | undefined> {
    // A producer that is slow to gather its first batch would never get it through in a fixed time.
    const patience = this.link.settings.patienceMs << (call.responses === 1 ? this.stalls : 0);
    const response = await call.poll(Math.min(ms, patience - call.silentMs), signal);
    if (call.silentMs >= patience) {
      this.stalls = Math.min(this.stalls + Math.sign(call.responses), MAX_STALLS);
      throw new Error("the producer missed its heartbeats");
    }
    return response;
  }

  private accept(call: Call, response: SubscribeResponse): Batch | undefined {
    const opening = call.responses === 1;
    this.checkEvents(response);
    if (opening) {
      this.checkStart(response);
      this.link.hasAnswered = true;
      this.progress.connected(response.skips);
    } else {
      // A stream that fails right after its opening response is no recovery.
      this.backoff.reset();
      this.stalls = 0;
    }
    this.progress.sawHead(response.head);
    this.position = response.position;
    this.cursor = response.cursor;
    return opening && this.gatherer.isHolding ? undefined : this.gatherer.add(response, call.bytes);
  }

  private checkStart({ position, skips }: SubscribeResponse): void {
    if (this.position !== 0n && this.cursor !== "" && position !== lastKept(skips, this.position)) {
      const mismatch = `the checkpoint is at id ${this.position} but its cursor at ${position}`;
      throw new OutfeedError("CURSOR_INVALID", `${mismatch}; to move a checkpoint, reset it`);
    }
  }

  /** Keeps a faulty or old server from moving a cursor wrongly, or from sending what the filter excludes. */
  private checkEvents({ events, cursor }: SubscribeResponse): void {
    if (cursor === "") {
      throw new Error("the producer sent a response without a cursor");
    }
    const byChanges = this.selection.filter.changed.length > 0;
    let last = this.position;
    for (const { id, changed, eventType } of events) {
      if (id <= last) {
        throw new OutfeedError("REJECTED", `the producer sent event ${id} after ${last}`);
      }
      if (byChanges && changed.length === 0 && eventType !== NOTICE) {
        throw new Error("a producer of release 0.1 cannot filter on changed columns; upgrade the producer");
      }
      last = id;
    }
  }

  private failed(call: Call, failure: unknown): void {
    this.cancel();
    const final = failure instanceof OutfeedError ? failure : refusal(failure, this.link.hasAnswered);
    if (final !== undefined) {
      throw final;
    }
    const ms = this.backoff.next();
    const error = `no connection to the feed at ${this.link.address}: ${describe(failure)}`;
    const hint = this.link.hasAnswered || call.responses > 0 ? "" : " (is that its gRPC port, and do both agree on TLS?)";
    this.link.settings.logger.warn(`outfeed: ${error}${hint}; reconnecting in ${ms} ms`);
    this.progress.disconnected(error);
    this.link.leave(call.client);
    this.retryAt = performance.now() + ms;
  }
}
