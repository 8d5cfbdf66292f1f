import type { Pool } from "pg";
import { checkInteger, checkKeys, checkName } from "./check.js";
import { Checkpoints } from "./checkpoints.js";
import type { ConsumerOptions, Handlers } from "./consumer-options.js";
import { Database } from "./database.js";
import { Feed } from "./feed.js";
import { Letters } from "./letters.js";
import type { Link } from "./link.js";
import { Progress } from "./progress.js";
import { Purpose } from "./purpose.js";
import { QUERY_KEYS, select, type Selection } from "./query.js";
import { Schema } from "./schema.js";
import type { Logger } from "./settings.js";

const KEYS = ["name", "feed", "pool", "once", "atLeastOnce", "schema", "deadLetterAfter", ...QUERY_KEYS];

/** What lasts as long as a consumer. */
export interface Parts {
  name: string;
  selection: Selection;
  handlers: Handlers;
  deadLetterAfter: number;
  pool: Pool;
  database: Database;
  purpose: Purpose;
  checkpoints: Checkpoints;
  letters: Letters;
  link: Link;
  progress: Progress;
  /** Names the consumer in each message. */
  log: Logger;
}

export function assemble(options: ConsumerOptions): Parts {
  checkOptions(options);
  const { pool } = options;
  const name = checkName(options.name);
  const selection = select(options);
  const database = new Database(pool, new Schema(options.schema));
  const purpose = new Purpose(database, name, selection.filter);
  const link = options.feed.link();
  return {
    name,
    selection,
    handlers: { ...options },
    deadLetterAfter: checkInteger("deadLetterAfter", options.deadLetterAfter ?? 0, 0, 1_000_000),
    pool,
    database,
    purpose,
    checkpoints: new Checkpoints(database, name, purpose.filter),
    letters: new Letters(database, name),
    link,
    progress: new Progress(),
    log: prefixed(link.settings.logger, `outfeed: consumer ${JSON.stringify(name)}: `),
  };
}

function checkOptions(options: Partial<ConsumerOptions>): void {
  checkKeys("a consumer's options", options, KEYS);
  const handlers = [options.once, options.atLeastOnce].filter((handler) => handler !== undefined);
  if (handlers.length !== 1 || typeof handlers[0] !== "function") {
    throw new TypeError("a consumer needs one handler: a function in either once or atLeastOnce");
  }
  if (!(options.feed instanceof Feed)) {
    throw new TypeError("feed must be a Feed");
  }
  if (typeof options.pool?.totalCount !== "number") {
    throw new TypeError("pool must be a Pool of pg, not a client or a URL");
  }
  if (options.pool.options.max < 2) {
    throw new RangeError("the pool's max must be 2 or more, so that the lease can be renewed while a handler runs");
  }
}

function prefixed(logger: Logger, prefix: string): Logger {
  return {
    warn(message) {
      logger.warn(prefix + message);
    },
    error(message) {
      logger.error(prefix + message);
    },
  };
}
