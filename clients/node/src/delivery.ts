import type { Applier } from "./applier.js";
import { checkpointAt, type Checkpoint } from "./checkpoints.js";
import { isNotice } from "./erasure.js";
import { AttemptFailed, Restart } from "./errors.js";
import type { FeedEvent } from "./event.js";
import { describe, isOutage } from "./failures.js";
import { cursorAt, type Batch } from "./gatherer.js";
import type { Mark } from "./marks.js";
import type { Parts } from "./parts.js";
import { Backoff } from "./time.js";

/** The most events in one transaction, unless one of the producer's has more. */
const MAX_EVENTS = 256;
/** How closely the checkpoint follows a handler that runs outside its transaction. */
const STORE_MS = 100;

/**
 * Gets one batch through the handler, however many attempts that takes.
 *
 * A failure narrows the attempts from many of the producer's transactions to one. Only a dead letter is worth a part
 * of a transaction, and only an event that has failed alone becomes one: another's dropped error cannot condemn it.
 */
export class Delivery {
  private readonly backoff: Backoff;
  /** Indexes of events: those before done are handled, and those before stored are behind the checkpoint. */
  private done = 0;
  private stored = 0;
  /** Before these indexes, an attempt takes one transaction, or one event. */
  private narrowUntil = 0;
  private singleUntil = 0;
  private strikes = 0;

  constructor(
    private readonly parts: Parts,
    private readonly applier: Applier,
    private readonly batch: Batch,
    private readonly marks: readonly Mark[],
    private readonly pause: (ms: number) => Promise<void>,
  ) {
    this.backoff = new Backoff(parts.link.settings.maxBackoffMs);
  }

  async run(): Promise<void> {
    const { events } = this.batch;
    for (let first = events[0]; first !== undefined; first = events[this.done]) {
      const end = this.attemptEnd();
      this.parts.progress.handling = first;
      try {
        await this.attempt(first, end);
      } catch (failure) {
        if (failure instanceof AttemptFailed || failure instanceof Restart) {
          await this.storeDone();
        }
        if (!(failure instanceof AttemptFailed)) {
          throw failure;
        }
        await this.failed(first, end, failure);
      }
    }
    await this.storeDone();
    this.parts.progress.handling = undefined;
  }

  private attemptEnd(): number {
    const { done } = this;
    if (this.parts.handlers.once === undefined || done < this.singleUntil) {
      return done + 1;
    }
    return this.transactionEnd(done < this.narrowUntil ? done : Math.min(done + MAX_EVENTS, this.batch.events.length) - 1);
  }

  private transactionEnd(index: number): number {
    const { events } = this.batch;
    let end = index + 1;
    while (end < events.length && events[end]?.transactionId === events[index]?.transactionId) {
      end++;
    }
    return end;
  }

  private async attempt(first: FeedEvent, end: number): Promise<void> {
    const { handlers } = this.parts;
    if (handlers.once === undefined) {
      await this.applier.handle(handlers.atLeastOnce, first);
    } else {
      await this.applier.handleAndStore(handlers.once, this.batch.events.slice(this.done, end), this.checkpointBefore(end));
      this.stored = end;
    }
    this.advance(end);
    if (performance.now() - this.applier.storedAt >= STORE_MS) {
      await this.storeDone();
    }
  }

  private async failed(first: FeedEvent, end: number, failure: AttemptFailed): Promise<void> {
    const { log, progress, deadLetterAfter } = this.parts;
    const error = describe(failure);
    if (end > this.transactionEnd(this.done)) {
      log.warn(`${error}; taking one transaction at a time`);
      this.narrowUntil = end;
      return;
    }
    if (deadLetterAfter > 0 && !isOutage(failure)) {
      await this.strike(error);
    }
    if (deadLetterAfter === 0 || this.strikes < deadLetterAfter) {
      log.warn(`${error}; retrying${progress.attempts === 0 ? framesOf(failure.cause) : ""}`);
      progress.failed(error);
      await this.pause(this.backoff.next());
    } else if (end > this.done + 1) {
      log.warn(`${error}; taking one event at a time`);
      this.singleUntil = end;
      this.strikes = 0;
    } else {
      await this.giveUp(first, end, failure);
    }
  }

  /** pg gives a lost connection no code, so an attempt counts only if the database answers right after it. */
  private async strike(error: string): Promise<void> {
    try {
      await this.parts.database.rows("select");
    } catch (cause) {
      throw new Error(error, { cause });
    }
    this.strikes++;
  }

  private async giveUp(event: FeedEvent, end: number, failure: AttemptFailed): Promise<void> {
    const { letters, log } = this.parts;
    await this.applier.store(this.checkpointBefore(end), async (connection) => {
      if (isNotice(event)) {
        await letters.erase(connection, event);
      }
      await letters.add(connection, event, failure.cause, this.strikes);
    });
    log.error(`${describe(failure)}; stored a dead letter and passed over it`);
    this.stored = end;
    this.advance(end);
  }

  private advance(end: number): void {
    this.done = end;
    this.strikes = 0;
    this.backoff.reset();
    this.parts.progress.recovered();
  }

  private async storeDone(): Promise<void> {
    if (this.stored < this.done) {
      await this.applier.store(this.checkpointBefore(this.done));
      this.stored = this.done;
    }
  }

  private checkpointBefore(index: number): Checkpoint {
    const { events, position, cursor } = this.batch;
    const last = events[index - 1];
    if (last === undefined || index === events.length) {
      return checkpointAt(position, cursor, this.marks);
    }
    return checkpointAt(last.id, cursorAt(last.id, cursor), this.marks);
  }
}

/** Where a handler has thrown. */
function framesOf(cause: unknown): string {
  const stack = cause instanceof Error ? (cause.stack ?? "") : "";
  return /\n {4}at .*/s.exec(stack)?.[0] ?? "";
}
