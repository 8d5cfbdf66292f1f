package io.outfeed.client;

import java.time.Duration;

/**
 * How one copy of a consumer is doing.
 *
 * @param subscribed its subscription is open
 * @param checkpoint the id up to which every event is handled, or -1 until it is known
 * @param lag the feed's events after the checkpoint, whether or not the filter matches them; 0 for a standby
 * @param delay the age of the event that is being handled, or zero if there is none
 * @param error the present failure, or ""
 * @param attempts how often in a row it has failed to handle what follows the checkpoint
 * @param failingFor how long there has been a failure
 */
public record ConsumerStatus(
    Phase phase, boolean subscribed, long checkpoint, long lag, Duration delay, String error, int attempts, Duration failingFor) {

  /** What a copy is at. */
  public enum Phase {
    STARTING,
    /** Another copy has the lease. */
    STANDBY,
    DELIVERING,
    /** It was closed or, with an error, cannot go on. */
    STOPPED
  }
}
