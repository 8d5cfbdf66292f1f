import type { Client, ClientOptions } from "@grpc/grpc-js";
import { checkKeys, checkName, checkText } from "./check.js";
import type { Batch } from "./gatherer.js";
import { Link, type ClientClass } from "./link.js";
import { Progress } from "./progress.js";
import { QUERY_KEYS, select, type Query } from "./query.js";
import { Reports } from "./reports.js";
import { settle, type FeedOptions, type Settings } from "./settings.js";
import { Subscription } from "./subscription.js";

export interface SubscribeOptions extends Query {
  /** The cursor of an earlier batch, to go on after it. */
  cursor?: string | undefined;
  /** Lists the reader on the dashboard. A batch counts as handled when the loop asks for the next. */
  name?: string | undefined;
  /** Ends the loop, without an error. */
  signal?: AbortSignal | undefined;
}

/** How to reach a producer's replicas. It holds no connection, so it needs no closing. */
export class Feed {
  readonly #settings: Settings;

  constructor(options: FeedOptions) {
    this.#settings = settle(options);
  }

  /**
   * Replays the feed and then follows it, through any outage, for a `for await` loop. It reads only a little ahead of
   * the loop, and closes its connection when the loop ends.
   *
   * @throws {OutfeedError} if the producer refuses the cursor, the token or the query
   */
  async *subscribe(options: SubscribeOptions = {}): AsyncGenerator<Batch, void, undefined> {
    checkKeys("a subscription's options", options, [...QUERY_KEYS, "cursor", "name", "signal"]);
    const { name, signal = new AbortController().signal } = options;
    const selection = select(options);
    const link = this.link();
    const progress = new Progress();
    const subscription = new Subscription(link, progress, selection, 0n, checkText("cursor", options.cursor ?? ""));
    progress.enter("delivering");
    const reports = new Reports(name === undefined ? undefined : checkName(name), selection.filter, link, progress);
    try {
      while (!signal.aborted) {
        const batch = await subscription.poll(link.settings.patienceMs, signal);
        if (batch !== undefined) {
          yield batch;
          progress.checkpoint = batch.position;
        }
      }
    } finally {
      subscription.cancel();
      await reports.finish();
      link.close();
    }
  }

  /** Makes a generated client of the first address, with the token and TLS. The caller closes it. */
  client<C extends Client>(Class: ClientClass<C>, options?: ClientOptions): C {
    return this.link().dial(Class, options);
  }

  /** @internal */
  link(): Link {
    return new Link(this.#settings);
  }
}
