import { Applier } from "./applier.js";
import type { ConsumerOptions } from "./consumer-options.js";
import { OutfeedError, Restart } from "./errors.js";
import { describe } from "./failures.js";
import { Lease } from "./lease.js";
import { migrate } from "./migrations.js";
import { assemble, type Parts } from "./parts.js";
import type { ConsumerStatus } from "./progress.js";
import { Reports } from "./reports.js";
import { Session } from "./session.js";
import { Backoff, pause, repeat } from "./time.js";

const LOOK_MS = 250;
const RENEW_MS = 1000;

/**
 * Hands a feed's events to a handler, one at a time and in id order, from a checkpoint in PostgreSQL. Of all copies with
 * one name, in any language, one delivers.
 */
export class Consumer {
  readonly #parts: Parts;
  #lease: Lease | undefined;
  #hasRun = false;
  #migrated = false;
  /** If a checkpoint is lost, events must be repeated rather than skipped. */
  #hadCheckpoint = false;

  constructor(options: ConsumerOptions) {
    this.#parts = assemble(options);
  }

  /** It does no I/O, so a health check or a gauge may ask at any time. */
  status(): ConsumerStatus {
    return this.#parts.progress.status();
  }

  /**
   * Delivers until the signal aborts. It then lets the running handler end, gives up the lease, and resolves. It outlasts
   * the failures of the producer, the database and the handler. A consumer runs once.
   *
   * @throws {OutfeedError} where waiting cannot help, such as a checkpoint or a token that the producer refuses
   */
  async run(signal: AbortSignal = new AbortController().signal): Promise<void> {
    const { name, selection, pool, link, progress, log } = this.#parts;
    if (!(signal instanceof AbortSignal)) {
      throw new TypeError("run takes an AbortSignal, or nothing");
    }
    if (this.#hasRun) {
      throw new Error(`consumer ${JSON.stringify(name)} has been run before`);
    }
    this.#hasRun = true;
    const lostIdle = (failure: Error): void => {
      log.warn(`the pool has lost a connection: ${describe(failure)}`);
    };
    pool.on("error", lostIdle); // Without a listener, a restart of the database would end the process.
    const reports = new Reports(name, selection.filter, link, progress);
    const stopKeeping = repeat(RENEW_MS, () => this.#keep());
    try {
      await this.#follow(signal);
    } finally {
      await this.#enterStopped();
      await Promise.all([stopKeeping(), this.#release(), reports.finish()]);
      link.close();
      pool.off("error", lostIdle);
    }
  }

  async #follow(stop: AbortSignal): Promise<void> {
    const backoff = new Backoff(this.#parts.link.settings.maxBackoffMs);
    while (!stop.aborted) {
      const ms = await this.#lead(stop).then(
        () => LOOK_MS,
        (failure: unknown) => this.#failed(failure, backoff, stop),
      );
      await pause(ms, stop);
    }
  }

  /** Delivers for as long as this copy has the lease, and returns at once if it cannot get it. */
  async #lead(stop: AbortSignal): Promise<void> {
    const { name, selection, database, purpose, checkpoints, progress } = this.#parts;
    if (!this.#migrated) {
      await migrate(database, stop);
      await checkpoints.load(); // A group's name is refused before its purpose is touched.
      this.#migrated = true;
    }
    await purpose.claim(checkpoints, stop);
    if (this.#lease?.isTrusted !== true) {
      await this.#release();
      this.#lease = await Lease.take(database, name);
    }
    const lease = this.#lease;
    progress.enter(lease === undefined ? "standby" : "delivering");
    if (lease === undefined) {
      return;
    }
    const applier = new Applier(this.#parts, lease, AbortSignal.any([stop, lease.lost]), await checkpoints.load());
    try {
      await new Session(this.#parts, applier).run(selection.fromNow && !this.#hadCheckpoint && !applier.stored.stored);
    } finally {
      this.#hadCheckpoint ||= applier.stored.stored;
    }
  }

  /** Returns the pause before the next try, or throws if none can help. */
  #failed(failure: unknown, backoff: Backoff, stop: AbortSignal): number {
    const { name, progress, log } = this.#parts;
    if (failure instanceof OutfeedError) {
      progress.failed(failure.message);
      throw new OutfeedError(failure.reason, `consumer ${JSON.stringify(name)}: ${failure.message}`, { cause: failure.cause });
    }
    if (stop.aborted) {
      return 0;
    }
    if (failure instanceof Restart) {
      log.warn(failure.message);
      return LOOK_MS;
    }
    if (progress.attempts === 0) {
      backoff.reset();
    }
    const ms = backoff.next();
    progress.failed(describe(failure));
    log.warn(`${describe(failure)}; retrying in ${ms} ms`);
    return ms;
  }

  async #keep(): Promise<void> {
    try {
      if (this.#lease?.lost.aborted === false) {
        await this.#lease.renew();
      }
      if (this.#migrated) {
        await this.#parts.purpose.affirm();
      }
    } catch (failure) {
      this.#parts.log.warn(`renewing its lease: ${describe(failure)}`);
    }
  }

  /** The producer remembers the report of the copy that stops last, so a standby's needs the present checkpoint. */
  async #enterStopped(): Promise<void> {
    const { checkpoints, progress } = this.#parts;
    if (progress.status().phase === "standby") {
      const checkpoint = await checkpoints.load().catch(() => undefined);
      progress.checkpoint = checkpoint?.id;
    }
    progress.enter("stopped");
  }

  async #release(): Promise<void> {
    const lease = this.#lease;
    this.#lease = undefined;
    try {
      await lease?.release();
    } catch (failure) {
      this.#parts.log.warn(`its lease is left to expire: ${describe(failure)}`);
    }
  }
}
