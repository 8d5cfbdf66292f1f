import { isDeepStrictEqual } from "node:util";
import type { Applier, Write } from "./applier.js";
import { checkpointAt, resumeCursor } from "./checkpoints.js";
import { Delivery } from "./delivery.js";
import { withNotices } from "./erasure.js";
import { AttemptFailed, OutfeedError, Restart } from "./errors.js";
import type { FeedEvent } from "./event.js";
import { describe } from "./failures.js";
import type { Batch } from "./gatherer.js";
import { withCurrentState } from "./letter-state.js";
import { covers, marksOf, type Mark } from "./marks.js";
import type { Parts } from "./parts.js";
import { Subscription } from "./subscription.js";
import { pause } from "./time.js";

const WATCH_MS = 1000;

/** Delivers from one loaded checkpoint, for as long as nobody else moves it. */
export class Session {
  private readonly marks: readonly Mark[];
  private watchAt = 0;

  constructor(
    private readonly parts: Parts,
    private readonly applier: Applier,
  ) {
    this.marks = marksOf(applier.stored.cursor);
  }

  async run(fromNow: boolean): Promise<never> {
    const { link, progress, selection } = this.parts;
    const from = this.applier.stored;
    progress.checkpoint = from.id;
    const wanted = { filter: withNotices(selection.filter), state: selection.state, fromNow };
    const subscription = new Subscription(link, progress, wanted, from.id, resumeCursor(from));
    try {
      for (;;) {
        await this.applier.checkTurn();
        await this.watch();
        const batch = await this.poll(subscription);
        if (batch !== undefined) {
          this.checkMarks();
          await this.deliver(batch);
        }
      }
    } finally {
      subscription.cancel();
    }
  }

  private async poll(subscription: Subscription): Promise<Batch | undefined> {
    try {
      return await subscription.poll(this.untilWatch(), this.applier.signal);
    } catch (failure) {
      const lost = failure instanceof OutfeedError && ["CURSOR_REWOUND", "POSITION_EXPIRED"].includes(failure.reason);
      if (lost && subscription.position > this.applier.stored.id) {
        throw new Restart("the producer refuses a position beyond the checkpoint, which may itself be sound");
      }
      throw failure;
    }
  }

  private checkMarks(): void {
    const { head, skips } = this.parts.progress;
    for (const { id } of this.marks) {
      // A shard that has handled all but the event after a skip is at the last skipped id.
      const skipped = skips.some(({ afterId, nextId }) => afterId < id && id < nextId - 1n);
      if (id > this.applier.stored.id && (id > head || skipped)) {
        throw new OutfeedError("CURSOR_REWOUND", `event ${id} was handled, and a restore has lost it`);
      }
    }
  }

  private async deliver(batch: Batch): Promise<void> {
    const { parts, applier, marks } = this;
    const events = batch.events.filter((event) => !marks.some((mark) => covers(mark, event)));
    if (events.length > 0) {
      await new Delivery(parts, applier, { ...batch, events }, marks, (ms) => this.pause(ms)).run();
      return;
    }
    // A start is stored at once, and progress past other consumers' events once a heartbeat. An idle feed causes no writes.
    const due = performance.now() - applier.storedAt >= parts.link.settings.heartbeatMs;
    if (resumeCursor(applier.stored) === "" || (due && batch.position > applier.stored.id)) {
      await applier.store(checkpointAt(batch.position, batch.cursor, marks));
    }
    if (batch.caughtUp) {
      parts.progress.recovered();
    }
  }

  /** Pauses, and meanwhile minds what operators do. */
  private async pause(ms: number): Promise<void> {
    const until = performance.now() + ms;
    for (let left = ms; left > 0; left = until - performance.now()) {
      await pause(Math.min(left, this.untilWatch()), this.applier.signal);
      await this.applier.checkTurn();
      await this.watch();
    }
  }

  private untilWatch(): number {
    return Math.max(1, this.watchAt - performance.now());
  }

  /** Looks, once a second, for a checkpoint that was reset and for dead letters that are marked for retry. */
  private async watch(): Promise<void> {
    if (performance.now() < this.watchAt) {
      return;
    }
    const { checkpoints, purpose, letters, progress } = this.parts;
    const checkpoint = await checkpoints.load();
    const holds = await purpose.holds();
    if (!holds || !isDeepStrictEqual(checkpoint, this.applier.stored)) {
      throw new Restart("following the checkpoint, which a reset or another copy has moved");
    }
    // A letter waits until the feed has accepted the checkpoint, and can be asked for state.
    const marked = checkpoint.stored && progress.subscribed ? await letters.marked() : [];
    for (const letter of marked) {
      await this.retry(letter);
    }
    this.watchAt = performance.now() + (marked.length > 0 ? 0 : WATCH_MS);
  }

  private async retry(letter: FeedEvent): Promise<void> {
    const { applier } = this;
    const { handlers, letters, selection, log } = this.parts;
    const remove: Write = (connection) => letters.removeRetried(connection, letter);
    try {
      const event = selection.state ? await this.withState(letter) : letter;
      if (handlers.once === undefined) {
        await applier.handle(handlers.atLeastOnce, event);
        await applier.store(applier.stored, remove);
      } else {
        await applier.handleAndStore(handlers.once, [event], applier.stored, remove);
      }
    } catch (failure) {
      if (!(failure instanceof AttemptFailed)) {
        throw failure;
      }
      log.error(`a dead letter failed again: ${describe(failure)}`);
      await letters.failedAgain(letter, failure.cause);
    }
  }

  private async withState(letter: FeedEvent): Promise<FeedEvent> {
    try {
      return await withCurrentState(this.parts.link, letter);
    } catch (cause) {
      throw new AttemptFailed(letter.toString(), { cause: new Error("reading its state", { cause }) });
    }
  }
}
