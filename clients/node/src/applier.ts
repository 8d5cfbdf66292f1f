import type { Checkpoint } from "./checkpoints.js";
import type { Connection } from "./connection.js";
import type { EffectHandler, TransactionHandler } from "./consumer-options.js";
import { isHidden, isNotice } from "./erasure.js";
import { AttemptFailed, Restart } from "./errors.js";
import type { FeedEvent } from "./event.js";
import { isOutage, sqlState } from "./failures.js";
import { lend } from "./guard.js";
import type { Lease } from "./lease.js";
import type { Parts } from "./parts.js";
import { inTrace } from "./traces.js";
import { endedByHandler, transact, type Backend } from "./transaction.js";

/** What else is written in the transaction that moves the checkpoint. */
export type Write = (connection: Connection) => Promise<void>;

/** Makes single attempts at events, and keeps the checkpoint that they lead to. */
export class Applier {
  storedAt = performance.now();

  /** The signal aborts when the consumer stops or the lease is lost. */
  constructor(
    private readonly parts: Parts,
    private readonly lease: Lease,
    readonly signal: AbortSignal,
    public stored: Checkpoint,
  ) {}

  /** Throws unless this copy may go on delivering. */
  async checkTurn(): Promise<void> {
    while (!this.lease.isTrusted && !this.signal.aborted) {
      await this.lease.renew();
    }
    if (this.signal.aborted) {
      throw new Restart("it has lost its lease");
    }
  }

  /** Handles events and moves the checkpoint, in one transaction. */
  async handleAndStore(handler: TransactionHandler, events: readonly FeedEvent[], to: Checkpoint, write?: Write): Promise<void> {
    try {
      await this.transaction(to, async (connection, { xid }) => {
        await lend(connection, async (client) => {
          for (const event of events) {
            await this.call(event, () => handler(event, client, this.signal));
            if (isNotice(event)) {
              await this.parts.letters.erase(connection, event);
            }
          }
        });
        await checkSameTransaction(connection, xid);
        await write?.(connection);
      });
    } catch (cause) {
      // A deferred constraint, or a failed statement whose error the handler dropped, shows only at the end.
      const refused = !(cause instanceof AttemptFailed) && sqlState(cause) !== "" && !isOutage(cause);
      throw refused ? new AttemptFailed(`the transaction of ${String(events[0])}`, { cause }) : cause;
    }
  }

  /** Handles an event in no transaction. */
  async handle(handler: EffectHandler, event: FeedEvent): Promise<void> {
    if (isNotice(event)) {
      await this.parts.database.use((connection) => this.parts.letters.erase(connection, event));
    }
    await this.call(event, () => handler(event, this.signal));
  }

  async store(to: Checkpoint, write?: Write): Promise<void> {
    if (write !== undefined) {
      await this.transaction(to, write);
      return;
    }
    await this.parts.database.use((connection) => this.move(connection, to));
    this.moved(to);
  }

  private async call(event: FeedEvent, handle: () => unknown): Promise<void> {
    await this.checkTurn();
    if (isHidden(this.parts.selection.filter, event)) {
      return;
    }
    try {
      await inTrace(event.metadata, handle);
    } catch (cause) {
      throw this.signal.aborted ? new Restart("it has lost its lease") : new AttemptFailed(event.toString(), { cause });
    }
  }

  private async transaction(to: Checkpoint, work: (connection: Connection, backend: Backend) => Promise<void>): Promise<void> {
    await transact(this.parts.database, { lost: this.lease.lost, over: this.signal }, async (connection, backend) => {
      await work(connection, backend);
      await this.move(connection, to);
    });
    this.moved(to);
  }

  private move(connection: Connection, to: Checkpoint): Promise<void> {
    return this.parts.checkpoints.move(connection, this.lease.holder, this.stored, to);
  }

  private moved(to: Checkpoint): void {
    this.stored = to;
    this.storedAt = performance.now();
    this.parts.progress.checkpoint = to.id;
  }
}

/** Catches a commit or rollback that the guard could not see. */
async function checkSameTransaction(connection: Connection, xid: string): Promise<void> {
  const { rowCount } = await connection.query("select where pg_current_xact_id_if_assigned()::text = $1", xid);
  if (rowCount === 0) {
    throw endedByHandler();
  }
}
