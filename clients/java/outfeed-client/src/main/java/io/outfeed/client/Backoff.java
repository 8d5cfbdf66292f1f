package io.outfeed.client;

import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;

/** Pauses that double from 100 ms, with jitter. */
final class Backoff {
  private static final long FIRST_MILLIS = 100;

  private final long longestMillis;
  private long millis = FIRST_MILLIS;

  Backoff(Duration longest) {
    this.longestMillis = longest.toMillis();
  }

  Duration next() {
    long pause = Math.min(millis, longestMillis);
    millis = 2 * pause;
    return Duration.ofMillis(pause - ThreadLocalRandom.current().nextLong(pause / 4 + 1));
  }

  void reset() {
    millis = FIRST_MILLIS;
  }
}
