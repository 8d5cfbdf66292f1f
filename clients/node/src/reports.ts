import { isDeepStrictEqual } from "node:util";
import { Metadata, type ClientUnaryCall, type ClientWritableStream } from "@grpc/grpc-js";
import { ReportConsumerRequest, type DescribeResponse, type FeedServiceClient, type Filter } from "./generated/outfeed/v1/feed_service.js";
import type { Link } from "./link.js";
import type { Progress } from "./progress.js";
import { repeat } from "./time.js";

const TICK_MS = 500;
const AT_LEAST_MS = 10_000;
const GRACE_MS = 250;
const DESCRIBE_MS = 5000;

/** Tells the producer how a consumer is doing, for its operators. Delivery neither waits for it nor learns of its failures. */
export class Reports {
  private readonly stopTicks: () => Promise<void>;
  private stream: ReportStream | undefined;
  private describing: ClientUnaryCall | undefined;
  private describeAt = 0;
  private described: boolean;

  /** Begins to report. A reader without a name is not reported, and only has its types checked. */
  constructor(
    private readonly name: string | undefined,
    private readonly filter: Filter,
    private readonly link: Link,
    private readonly progress: Progress,
  ) {
    this.described = name === undefined && filter.entityTypes.length === 0;
    this.stopTicks = repeat(TICK_MS, () => {
      this.tick();
    });
  }

  /** Sends the last report. */
  async finish(): Promise<void> {
    await this.stopTicks();
    this.describing?.cancel();
    this.stream?.send(this.report());
    await this.stream?.finish();
  }

  private tick(): void {
    const { link, progress } = this;
    const { heartbeatMs } = link.settings;
    const now = performance.now();
    if (this.name !== undefined) {
      this.send();
    }
    // A handler that is stuck reads no heartbeats, and its lag must still grow.
    const stale = this.name !== undefined && now - progress.headSeenAt > 2 * heartbeatMs;
    if (progress.subscribed && (stale || !this.described) && this.describing === undefined && now >= this.describeAt) {
      this.describeAt = now + heartbeatMs;
      this.describe(link.client());
    }
  }

  private send(): void {
    const { link, progress } = this;
    if (this.stream?.hasEnded && performance.now() - this.stream.sentAt > link.settings.heartbeatMs) {
      // While a copy delivers, its subscription decides when to change replicas.
      if (progress.status().phase !== "delivering") {
        link.leave(this.stream.client);
      }
      this.stream = undefined;
    }
    const client = link.client();
    if (this.stream?.client !== client) {
      this.stream?.cancel();
      this.stream = new ReportStream(client);
    }
    this.stream.send(this.report());
  }

  private report(): ReportConsumerRequest {
    const { phase, subscribed, checkpoint, error, attempts } = this.progress.status();
    const { name = "", filter } = this;
    return ReportConsumerRequest.create({ name, filter, subscribed, checkpoint, error, attempts, standby: phase === "standby" });
  }

  private describe(client: FeedServiceClient): void {
    const entityTypes = this.filter.entityTypes.filter((type) => type !== "*");
    const deadline = Date.now() + DESCRIBE_MS;
    this.describing = client.describe({ entityTypes }, new Metadata(), { deadline }, (failure, feed) => {
      this.describing = undefined;
      if (failure === null) {
        this.learn(entityTypes, feed);
      }
    });
  }

  private learn(wanted: readonly string[], feed: DescribeResponse): void {
    this.progress.sawHead(feed.head);
    this.progress.skips = feed.skips;
    const missing = wanted.filter((name) => !feed.types.some((type) => type.name === name));
    if (!this.described && missing.length > 0) {
      const warning = `the producer has no table or event of the types ${JSON.stringify(missing)} so far`;
      const who = this.name === undefined ? "" : `consumer ${JSON.stringify(this.name)}: `;
      this.link.settings.logger.warn(`outfeed: ${who}${warning}`);
    }
    this.described = true;
  }
}

/** One call of ReportConsumer. */
class ReportStream {
  hasEnded = false;
  sentAt = performance.now();
  private readonly requests: ClientWritableStream<ReportConsumerRequest>;
  private readonly ended: Promise<unknown>;
  private last: ReportConsumerRequest | undefined;

  constructor(readonly client: FeedServiceClient) {
    this.requests = client.reportConsumer(() => {
      this.hasEnded = true;
    });
    this.ended = new Promise((resolve) => this.requests.on("status", resolve));
  }

  send(report: ReportConsumerRequest): void {
    const due = !isDeepStrictEqual(report, this.last) || performance.now() - this.sentAt >= AT_LEAST_MS;
    if (due && !this.hasEnded && !this.requests.writableNeedDrain) {
      this.requests.write(report);
      this.last = report;
      this.sentAt = performance.now();
    }
  }

  async finish(): Promise<void> {
    const timer = setTimeout(() => {
      this.cancel();
    }, GRACE_MS);
    this.requests.end();
    await this.ended;
    clearTimeout(timer);
  }

  cancel(): void {
    this.requests.cancel();
  }
}
