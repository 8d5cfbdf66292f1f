// The ranges of ids that a feed never hands out.
import type { Skip } from "./generated/outfeed/v1/feed_service.js";

/** The highest position up to id that is not skipped. */
export function lastKept(skips: readonly Skip[], id: bigint): bigint {
  return skips.find((skip) => skip.afterId < id && id < skip.nextId)?.afterId ?? id;
}

/** Counts the ids above after and up to until that are not skipped. */
export function countKept(skips: readonly Skip[], after: bigint, until: bigint): number {
  let count = until - after;
  for (const { afterId, nextId } of skips) {
    const overlap = (until < nextId ? until : nextId - 1n) - (after > afterId ? after : afterId);
    count -= overlap > 0n ? overlap : 0n;
  }
  return Math.max(0, Number(count));
}
