package io.outfeed.client;

import io.outfeed.client.OutfeedException.Reason;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Delivers from one loaded checkpoint, for as long as nobody else moves it. */
final class Session {
  private static final Logger LOG = LoggerFactory.getLogger(FeedConsumer.class);
  private static final Duration STEP = Duration.ofMillis(100);
  private static final long WATCH_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final Parts parts;
  private final Applier applier;
  private final List<Checkpoint.Mark> marks;
  private long watchAt = System.nanoTime();

  Session(Parts parts, Checkpoint stored) {
    this.parts = parts;
    this.applier = new Applier(parts, stored);
    this.marks = stored.marks();
  }

  boolean hasCheckpoint() {
    return applier.stored().stored();
  }

  /** Ends only with an exception. */
  void run(Query query) throws Exception {
    Checkpoint from = applier.stored();
    parts.progress().reached(from.id());
    var subscription = new Subscription(parts.link(), parts.progress(), query, from.id(), from.resumeCursor());
    try {
      while (true) {
        parts.checkTurn();
        Batch batch = poll(subscription);
        if (batch != null) {
          checkMarks();
          deliver(batch);
        }
        watch();
      }
    } finally {
      subscription.cancel();
    }
  }

  private Batch poll(Subscription subscription) throws InterruptedException {
    try {
      return subscription.poll(STEP);
    } catch (OutfeedException e) {
      boolean lost = e.reason() == Reason.CURSOR_REWOUND || e.reason() == Reason.POSITION_EXPIRED;
      if (lost && subscription.position() > applier.stored().id()) {
        throw new Restart("the producer refuses a position beyond the checkpoint, which may itself be sound");
      }
      throw e;
    }
  }

  private void checkMarks() {
    for (Checkpoint.Mark mark : marks) {
      boolean lost = mark.id() > parts.progress().head() || parts.progress().skips().refuses(mark.id());
      if (lost && mark.id() > applier.stored().id()) {
        throw new OutfeedException(Reason.CURSOR_REWOUND, "event " + mark.id() + " was handled, and a restore has lost it");
      }
    }
  }

  private void deliver(Batch batch) throws Exception {
    List<Event> events = batch.events();
    if (!marks.isEmpty()) {
      events = events.stream().filter(event -> marks.stream().noneMatch(mark -> mark.covers(event))).toList();
    }
    if (!events.isEmpty()) {
      new Delivery(parts, applier, this, batch, events, marks).run();
      return;
    }
    // A start is stored at once, and progress past other consumers' events once a heartbeat. An idle feed causes no writes.
    Checkpoint stored = applier.stored();
    boolean due = applier.nanosSinceStored() >= parts.link().feed().heartbeat().toNanos();
    if (stored.resumeCursor().isEmpty() || due && batch.position() > stored.id()) {
      applier.store(Checkpoint.at(batch.position(), batch.cursor(), marks));
    }
    if (batch.caughtUp()) {
      parts.progress().recovered();
    }
  }

  /** Pauses, and meanwhile minds what operators do. */
  void pause(Duration time) throws Exception {
    long until = System.nanoTime() + time.toNanos();
    for (long left = time.toNanos(); left > 0; left = until - System.nanoTime()) {
      parts.pause(Duration.ofNanos(Math.min(left, STEP.toNanos())));
      parts.checkTurn();
      watch();
    }
  }

  /** Looks, once a second, for a checkpoint that was reset and for dead letters that are marked for retry. */
  private void watch() throws Exception {
    if (System.nanoTime() - watchAt < 0) {
      return;
    }
    Checkpoints checkpoints = parts.checkpoints();
    if (!checkpoints.load().equals(applier.stored()) || !checkpoints.purpose().holds()) {
      throw new Restart("following the checkpoint, which a reset or another copy has moved");
    }
    List<Event> marked = hasCheckpoint() ? parts.letters().marked() : List.of();
    for (Event letter : marked) {
      retry(letter);
    }
    watchAt = System.nanoTime() + (marked.isEmpty() ? WATCH_NANOS : 0);
  }

  private void retry(Event letter) throws Exception {
    Applier.Record remove = sql -> parts.letters().removeRetried(sql, letter);
    try {
      Event event = parts.query().state() ? withState(letter) : letter;
      if (parts.once()) {
        applier.handleAndStore(List.of(event), applier.stored(), remove);
      } else {
        applier.handle(event);
        applier.store(applier.stored(), remove);
      }
      LOG.info("consumer {}: handled the dead letter of {}", parts.name(), letter);
    } catch (Applier.Failed e) {
      LOG.error("consumer {}: a dead letter failed again: {}", parts.name(), Failures.describe(e));
      parts.letters().failedAgain(letter, e.getCause());
    }
  }

  private Event withState(Event letter) throws Applier.Failed {
    try {
      return States.withCurrentState(parts.link(), letter);
    } catch (RuntimeException e) {
      throw new Applier.Failed("reading the state of " + letter, e);
    }
  }
}
