package io.outfeed.client;

import io.outfeed.v1.Skip;
import java.util.List;

/** The ranges of ids that a feed never hands out. */
record Skips(List<Skip> ranges) {
  /** The highest position up to id that is not skipped. */
  long settle(long id) {
    for (Skip skip : ranges) {
      if (skip.getAfterId() < id && id < skip.getNextId()) {
        return skip.getAfterId();
      }
    }
    return id;
  }

  /** Whether no reader can stand at id. The last id of a range is where one waits for the next event. */
  boolean refuses(long id) {
    return ranges.stream().anyMatch(skip -> skip.getAfterId() < id && id < skip.getNextId() - 1);
  }

  /** Counts the ids above after and up to until that are not skipped. */
  long count(long after, long until) {
    long count = until - after;
    for (Skip skip : ranges) {
      count -= Math.max(0, Math.min(until, skip.getNextId() - 1) - Math.max(after, skip.getAfterId()));
    }
    return Math.max(0, count);
  }
}
