import { randomInt } from "node:crypto";
import type { Checkpoints } from "./checkpoints.js";
import type { Database } from "./database.js";
import { OutfeedError } from "./errors.js";
import type { Filter } from "./generated/outfeed/v1/feed_service.js";
import { pause } from "./time.js";

const CHALLENGE_LOOKS = 30;
const CHALLENGE_PAUSE_MS = 100;
const UNCHANGED = "consumer = $1 and filter = $2 and target = $3 and challenge = $4";

interface Claim {
  filter: string;
  target: string;
  challenge: string;
  reset: boolean;
}

/**
 * What a checkpoint is for. An edited consumer and a second one with the same name differ only in whether the first
 * still runs. So the newcomer writes a challenge into the name's row, which a running consumer clears within a second.
 */
export class Purpose {
  /** The stored form, which is the same text in every language. */
  readonly filter: string;
  private readonly types: readonly string[];

  constructor(
    private readonly database: Database,
    private readonly name: string,
    filter: Filter,
  ) {
    this.types = filter.entityTypes.includes("*") ? [] : filter.entityTypes;
    this.filter = goJson({
      types: sorted(this.types),
      event_types: sorted(filter.eventTypes),
      tenants: sorted(filter.tenantIds),
      entities: sorted(filter.entityIds),
      changed: sorted(filter.changed),
    });
  }

  /** Makes the name this consumer's, or refuses for good. */
  async claim(checkpoints: Checkpoints, signal: AbortSignal): Promise<void> {
    for (let claim = await this.read(); !this.isOwn(claim); claim = await this.read()) {
      if (claim === undefined) {
        const insert = "insert into outfeed.purposes (consumer, filter, target) values ($1, $2, '') on conflict do nothing";
        await this.database.change(insert, this.name, this.filter);
      } else {
        await this.displace(claim, checkpoints, signal);
      }
    }
  }

  async holds(): Promise<boolean> {
    return this.isOwn(await this.read());
  }

  /** Shows that this consumer runs. It writes only if somebody has asked, or has reset the checkpoint. */
  async affirm(): Promise<void> {
    const update = `
      update outfeed.purposes set challenge = 0, reset = false
      where consumer = $1 and filter = $2 and target = '' and (challenge <> 0 or reset)`;
    await this.database.change(update, this.name, this.filter);
  }

  /** Takes the name from a consumer that has stopped. It does nothing if the claim changes meanwhile. */
  private async displace(rival: Claim, checkpoints: Checkpoints, signal: AbortSignal): Promise<void> {
    const challenge = rival.challenge === "0" ? String(randomInt(1, 2 ** 48)) : rival.challenge;
    const row = [this.name, rival.filter, rival.target];
    const asked = await this.database.change(`update outfeed.purposes set challenge = $5 where ${UNCHANGED}`, ...row, rival.challenge, challenge);
    const unanswered = asked ? await this.awaitAnswer({ ...rival, challenge }, signal) : undefined;
    if (unanswered === undefined) {
      return;
    }
    const checkpoint = await checkpoints.load();
    if (checkpoint.stored && !unanswered.reset && !this.continues(rival)) {
      const mismatch = `the checkpoint is for ${textOf(rival)}, and says nothing about ${this.filter}`;
      throw new OutfeedError("OTHER_PURPOSE", `${mismatch}; use another name, or reset the checkpoint`);
    }
    const take = `update outfeed.purposes set filter = $5, target = '', challenge = 0, reset = false, restart = false where ${UNCHANGED}`;
    await this.database.change(take, ...row, challenge, this.filter);
  }

  /** Returns the rival's claim if the challenge has stayed in it, and nothing if another claim has replaced it. */
  private async awaitAnswer(rival: Claim, signal: AbortSignal): Promise<Claim | undefined> {
    let now: Claim | undefined;
    for (let look = 0; look < CHALLENGE_LOOKS; look++) {
      await pause(CHALLENGE_PAUSE_MS, signal);
      signal.throwIfAborted();
      now = await this.read();
      if (now?.filter !== rival.filter || now.target !== rival.target) {
        return undefined;
      }
      if (now.challenge !== rival.challenge) {
        const clash = `a running consumer has this name for ${textOf(rival)}, and this one is for ${this.filter}`;
        throw new OutfeedError("OTHER_PURPOSE", `${clash}; give each a name of its own`);
      }
    }
    return now;
  }

  private continues(earlier: Claim): boolean {
    const { types = [] } = JSON.parse(earlier.filter) as { types?: string[] };
    const shared = this.types.length === 0 || types.length === 0 || types.some((type) => this.types.includes(type));
    return shared && earlier.target === "";
  }

  private isOwn(claim: Claim | undefined): boolean {
    return claim?.filter === this.filter && claim.target === "";
  }

  private async read(): Promise<Claim | undefined> {
    const query = "select filter, target, challenge::text, reset from outfeed.purposes where consumer = $1";
    const [claim] = await this.database.rows<Claim>(query, this.name);
    return claim;
  }
}

function textOf({ filter, target }: Claim): string {
  return target === "" ? `the filter ${filter}` : `the filter ${filter} into ${target}`;
}

function sorted(values: readonly string[]): string[] | undefined {
  return values.length === 0 ? undefined : [...new Set(values)].sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
}

/** Writes JSON byte for byte as Go does. */
function goJson(value: object): string {
  return JSON.stringify(value).replace(/[<>&\u2028\u2029]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
