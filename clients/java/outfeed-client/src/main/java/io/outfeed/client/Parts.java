package io.outfeed.client;

import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;

/**
 * What lasts as long as a consumer.
 *
 * @param once the handler runs in the checkpoint's transaction; otherwise it is given none
 */
record Parts(
    String name, Query query, FeedConsumer.TransactionalHandler handler, boolean once, int deadLetterAfter,
    Transactions transactions, OpenTransaction open, Checkpoints checkpoints, DeadLetters letters, Link link,
    Progress progress, CountDownLatch closing) {

  boolean isClosing() {
    return closing.getCount() == 0;
  }

  /** Ends early when the consumer is closed. */
  void pause(Duration time) throws InterruptedException {
    closing.await(time.toNanos(), TimeUnit.NANOSECONDS);
  }

  /** Throws unless this copy may go on delivering. */
  void checkTurn() {
    if (isClosing()) {
      throw new Restart("stopping");
    }
    if (!checkpoints.lease().isHeld()) {
      throw new Restart("it has lost its lease");
    }
  }
}
