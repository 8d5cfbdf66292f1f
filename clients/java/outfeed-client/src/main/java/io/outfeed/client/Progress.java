package io.outfeed.client;

import io.outfeed.client.ConsumerStatus.Phase;
import java.time.Duration;
import java.time.Instant;
import java.util.List;

/** What a consumer's threads know of its status. */
final class Progress {
  private Phase phase = Phase.STARTING;
  private boolean subscribed;
  private long checkpoint = -1;
  private long head;
  private long headSeenAt = System.nanoTime();
  private Skips skips = new Skips(List.of());
  private Event handling;
  private String error = "";
  private String connectionError = "";
  private int attempts;
  private long failingSince;

  synchronized ConsumerStatus status() {
    boolean behind = phase != Phase.STANDBY && checkpoint >= 0;
    Duration delay = handling == null ? Duration.ZERO : Duration.between(handling.time(), Instant.now());
    return new ConsumerStatus(phase, subscribed, checkpoint, behind ? skips.count(checkpoint, head) : 0,
        delay.isNegative() ? Duration.ZERO : delay, error.isEmpty() ? connectionError : error, attempts,
        Duration.ofNanos(isFailing() ? System.nanoTime() - failingSince : 0));
  }

  synchronized void enter(Phase next) {
    phase = next;
    handling = null;
    if (next == Phase.STANDBY) {
      checkpoint = -1;
      connectionError = "";
      recovered();
    }
  }

  synchronized void subscribed(Skips told) {
    subscribed = true;
    connectionError = "";
    skips = told;
  }

  synchronized void unsubscribed() {
    subscribed = false;
  }

  synchronized void disconnected(String cause) {
    beginFailure();
    connectionError = cause;
  }

  synchronized void sawHead(long id) {
    head = id;
    headSeenAt = System.nanoTime();
  }

  synchronized void described(long id, Skips told) {
    sawHead(id);
    skips = told;
  }

  synchronized long head() {
    return head;
  }

  synchronized Duration headAge() {
    return Duration.ofNanos(System.nanoTime() - headSeenAt);
  }

  synchronized Skips skips() {
    return skips;
  }

  synchronized void handling(Event event) {
    handling = event;
  }

  synchronized void reached(long id) {
    checkpoint = id;
  }

  synchronized void failed(String cause) {
    beginFailure();
    error = cause;
    attempts++;
  }

  synchronized void recovered() {
    error = "";
    attempts = 0;
  }

  private boolean isFailing() {
    return !error.isEmpty() || !connectionError.isEmpty();
  }

  private void beginFailure() {
    if (!isFailing()) {
      failingSince = System.nanoTime();
    }
  }
}
