import { randomUUID } from "node:crypto";
import type { Database } from "./database.js";

const NOW = "(extract(epoch from statement_timestamp()) * 1000)::bigint";
const TRUSTED_MS = 5000;
const LONGEST_MS = 7000;

/** One term of the right to deliver. The comments of the migration that adds groups give the protocol, which all languages keep. */
export class Lease {
  private readonly loss = new AbortController();
  /** Aborts when the term is over for good. */
  readonly lost: AbortSignal = this.loss.signal;

  private constructor(
    private readonly database: Database,
    private readonly name: string,
    readonly holder: string,
    private trustedUntil: number,
  ) {}

  /** Returns nothing while another copy has it. */
  static async take(database: Database, name: string): Promise<Lease | undefined> {
    const [row] = await database.rows<{ ms: string }>(`select (expires - ${NOW})::text as ms from outfeed.sink_leases where name = $1`, name);
    const leftMs = Number(row?.ms ?? 0);
    if (leftMs > LONGEST_MS) {
      // The database's clock has gone back.
      await database.change(`update outfeed.sink_leases set expires = ${NOW} + 6000 where name = $1 and expires > ${NOW} + 7000`, name);
    }
    if (leftMs > 0) {
      return undefined;
    }
    await database.change(`delete from outfeed.sink_leases where name = $1 and expires <= ${NOW}`, name);
    const lease = new Lease(database, name, randomUUID(), performance.now() + TRUSTED_MS);
    const insert = `insert into outfeed.sink_leases (name, holder, expires) values ($1, $2, ${NOW} + 6000) on conflict do nothing`;
    const taken = await database.change(insert, name, lease.holder);
    return taken ? lease : undefined;
  }

  /** Whether no other copy can have taken it. */
  get isTrusted(): boolean {
    return performance.now() < this.trustedUntil && !this.lost.aborted;
  }

  /** It also restores the trust in a lease that has run out and that nobody has taken, as after a blocked event loop. */
  async renew(): Promise<void> {
    const sent = performance.now();
    try {
      const update = `update outfeed.sink_leases set expires = ${NOW} + 6000 where name = $1 and holder = $2`;
      const renewed = await this.database.change(update, this.name, this.holder);
      if (renewed) {
        this.trustedUntil = Math.max(this.trustedUntil, sent + TRUSTED_MS);
      } else {
        this.loss.abort();
      }
    } catch (failure) {
      if (!this.isTrusted) {
        this.loss.abort();
      }
      throw failure;
    }
  }

  async release(): Promise<void> {
    this.loss.abort();
    await this.database.change("delete from outfeed.sink_leases where name = $1 and holder = $2", this.name, this.holder);
  }
}
