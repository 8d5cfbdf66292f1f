package io.outfeed.client;

import java.util.List;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Gets one batch through the handler, however many attempts that takes.
 *
 * <p>A failure narrows the attempts from many of the producer's transactions to one. Only a dead letter is worth a part
 * of a transaction, and only an event that has failed alone becomes one: another's dropped error cannot condemn it.
 */
final class Delivery {
  private static final Logger LOG = LoggerFactory.getLogger(FeedConsumer.class);

  /** The most events in one transaction, unless one of the producer's has more. */
  private static final int MAX_EVENTS = 256;
  /** How closely the checkpoint follows a handler that runs outside its transaction. */
  private static final long STORE_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

  private final Parts parts;
  private final Applier applier;
  private final Session session;
  private final Batch batch;
  private final List<Event> events;
  private final List<Checkpoint.Mark> marks;
  private final Backoff backoff;

  /** Indexes of events: those before done are handled, and those before stored are behind the checkpoint. */
  private int done;
  private int stored;
  /** Before these, an attempt takes one transaction, or one event. */
  private int narrowUntil;
  private int singleUntil;
  private int strikes;

  Delivery(Parts parts, Applier applier, Session session, Batch batch, List<Event> events, List<Checkpoint.Mark> marks) {
    this.parts = parts;
    this.applier = applier;
    this.session = session;
    this.batch = batch;
    this.events = events;
    this.marks = marks;
    this.backoff = parts.link().feed().backoff();
  }

  void run() throws Exception {
    while (done < events.size()) {
      int end = attemptEnd();
      parts.progress().handling(events.get(done));
      try {
        attempt(end);
      } catch (Applier.Failed e) {
        storeDone();
        failed(end, e);
      } catch (Restart e) {
        storeDone();
        throw e;
      }
    }
    storeDone();
    parts.progress().handling(null);
  }

  private int attemptEnd() {
    if (!parts.once() || done < singleUntil) {
      return done + 1;
    }
    return transactionEnd(done < narrowUntil ? done : Math.min(done + MAX_EVENTS, events.size()) - 1);
  }

  private int transactionEnd(int index) {
    int end = index + 1;
    while (end < events.size() && events.get(end).transactionId() == events.get(index).transactionId()) {
      end++;
    }
    return end;
  }

  private void attempt(int end) throws Exception {
    if (parts.once()) {
      applier.handleAndStore(events.subList(done, end), checkpointBefore(end), sql -> {});
      stored = end;
    } else {
      applier.handle(events.get(done));
    }
    advance(end);
    if (applier.nanosSinceStored() >= STORE_NANOS) {
      storeDone();
    }
  }

  private void failed(int end, Applier.Failed failure) throws Exception {
    if (end > transactionEnd(done)) {
      LOG.warn("consumer {}: {}; taking one transaction at a time", parts.name(), Failures.describe(failure));
      narrowUntil = end;
      return;
    }
    if (!Failures.isOutage(failure)) {
      strikes++;
    }
    boolean givingUp = parts.deadLetterAfter() > 0 && strikes >= parts.deadLetterAfter();
    if (givingUp && end > done + 1) {
      singleUntil = end;
      strikes = 0;
    } else if (givingUp) {
      Event event = events.get(done);
      applier.store(checkpointBefore(end), sql -> {
        parts.letters().obey(sql, event);
        parts.letters().add(sql, event, failure.getCause(), strikes);
      });
      LOG.error("consumer {}: stored a dead letter and passed over {}", parts.name(), event, failure.getCause());
      stored = end;
      advance(end);
    } else {
      retryLater(failure);
    }
  }

  private void retryLater(Applier.Failed failure) throws Exception {
    String error = Failures.describe(failure);
    boolean first = parts.progress().status().attempts() == 0;
    LOG.atWarn().setCause(first ? failure.getCause() : null).log("consumer {}: {}; retrying", parts.name(), error);
    parts.progress().failed(error);
    session.pause(backoff.next());
  }

  private void advance(int end) {
    done = end;
    strikes = 0;
    backoff.reset();
    parts.progress().recovered();
  }

  private void storeDone() throws Exception {
    if (stored < done) {
      applier.store(checkpointBefore(done));
      stored = done;
    }
  }

  private Checkpoint checkpointBefore(int index) {
    if (index == events.size()) {
      return Checkpoint.at(batch.position(), batch.cursor(), marks);
    }
    long id = events.get(index - 1).id();
    return Checkpoint.at(id, batch.cursorAt(id), marks);
  }
}
