package io.outfeed.client;

import io.outfeed.client.ConsumerStatus.Phase;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import javax.sql.DataSource;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Hands a feed's events to a handler in id order, from a checkpoint in PostgreSQL. Of all copies with one name, in any
 * language, one delivers at a time.
 *
 * <pre>{@code
 * FeedConsumer.builder("totals", Feed.at("127.0.0.1:7070"), dataSource)
 *     .query(Query.types("order"))
 *     .once((transaction, event) -> ...)
 *     .run();
 * }</pre>
 */
public final class FeedConsumer implements AutoCloseable {
  /** Writes an event's effects through the transaction, which it must not end. */
  public interface TransactionalHandler {
    void handle(Connection transaction, Event event) throws Exception;
  }

  /** Has effects outside the consumer's database. */
  public interface Handler {
    void handle(Event event) throws Exception;
  }

  private static final Logger LOG = LoggerFactory.getLogger(FeedConsumer.class);
  private static final Duration LOOK_EVERY = Duration.ofMillis(250);
  private static final Duration RENEW_EVERY = Duration.ofSeconds(1);
  private static final Duration WATCH_EVERY = Duration.ofSeconds(1);
  private static final long STOP_SECONDS = 3;

  private final Parts parts;
  private final Reports reports;
  private final AtomicReference<Thread> runner = new AtomicReference<>();
  private final CountDownLatch ended = new CountDownLatch(1);
  private volatile boolean migrated;
  /** There has been a checkpoint. If that is lost, events must be repeated rather than skipped. */
  private boolean started;

  private FeedConsumer(Parts parts) {
    this.parts = parts;
    this.reports = new Reports(parts.name(), parts.query().filter(), parts.link(), parts.progress());
  }

  /**
   * Begins to describe a consumer.
   *
   * @param name identifies the checkpoint: up to 255 bytes of text
   * @param database a pool of the PostgreSQL that keeps the checkpoint, with two connections to spare
   */
  public static Builder builder(String name, Feed feed, DataSource database) {
    return new Builder(name, feed, database);
  }

  /**
   * Delivers on this thread until {@link #close}. It outlasts the failures of the producer, the database and the
   * handler, and retries an event for as long as it fails, unless dead letters are on. A consumer runs once.
   *
   * @throws OutfeedException where waiting cannot help, such as a checkpoint or a token that the producer refuses
   */
  public void run() throws InterruptedException {
    if (!runner.compareAndSet(null, Thread.currentThread())) {
      throw new IllegalStateException("consumer " + name() + " has been run before");
    }
    ScheduledExecutorService keeper = every(RENEW_EVERY, "lease", this::keep);
    keeper.scheduleWithFixedDelay(this::guard, 0, LOOK_EVERY.toMillis(), TimeUnit.MILLISECONDS);
    ScheduledExecutorService watcher = every(WATCH_EVERY, "transaction", this::watch);
    ScheduledExecutorService reporter = every(Reports.EVERY, "reports", reports::tick);
    try {
      follow();
    } catch (OutfeedException e) {
      parts.progress().failed(e.getMessage());
      throw new OutfeedException(e.reason(), "consumer " + Text.quote(name()) + ": " + e.getMessage(), e);
    } catch (Error e) {
      parts.progress().failed(Failures.describe(e));
      throw e;
    } finally {
      finish(keeper, watcher, reporter);
    }
  }

  /**
   * Lets the running handler end, gives up the lease, and waits until {@link #run} has returned. A transaction that is
   * still open after 3 s is aborted. A handler may call it too.
   */
  @Override
  public void close() {
    parts.closing().countDown();
    Thread thread = runner.get();
    try {
      while (thread != null && thread != Thread.currentThread() && !ended.await(STOP_SECONDS, TimeUnit.SECONDS)) {
        parts.open().abort();
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  public String name() {
    return parts.name();
  }

  /** Any thread may ask. It does no I/O. */
  public ConsumerStatus status() {
    return parts.progress().status();
  }

  private void follow() throws InterruptedException {
    Backoff backoff = parts.link().feed().backoff();
    while (!parts.isClosing()) {
      Duration pause = LOOK_EVERY;
      try {
        lead();
      } catch (Restart e) {
        LOG.info("consumer {}: {}", name(), e.getMessage());
      } catch (OutfeedException | InterruptedException e) {
        throw e;
      } catch (Exception e) {
        if (status().attempts() == 0) {
          backoff.reset();
        }
        pause = backoff.next();
        parts.progress().failed(Failures.describe(e));
        LOG.warn("consumer {}: {}; retrying in {} ms", name(), Failures.describe(e), pause.toMillis());
      }
      parts.pause(pause);
    }
  }

  /** Delivers for as long as this copy has the lease, and returns at once if it cannot get it. */
  private void lead() throws Exception {
    Checkpoints checkpoints = parts.checkpoints();
    if (!migrated) {
      Migrations.apply(checkpoints.database());
      checkpoints.load(); // A group's name is refused before its purpose is touched.
      migrated = true;
    }
    checkpoints.purpose().claim(checkpoints);
    if (!checkpoints.lease().take()) {
      parts.progress().enter(Phase.STANDBY);
      return;
    }
    parts.progress().enter(Phase.DELIVERING);
    Checkpoint stored = checkpoints.load();
    var session = new Session(parts, stored);
    try {
      session.run(parts.query().withErasures().withFromNow(parts.query().fromNow() && !started && !stored.stored()));
    } finally {
      started = started || session.hasCheckpoint();
    }
  }

  private void keep() {
    try {
      if (migrated) {
        parts.checkpoints().lease().renew();
        parts.checkpoints().purpose().affirm();
      }
    } catch (SQLException | RuntimeException e) {
      LOG.warn("consumer {}: renewing its lease: {}", name(), Failures.describe(e));
    }
  }

  /** Without the lease a transaction cannot commit, and it may be waiting on a connection that has gone silent. */
  private void guard() {
    if (!parts.checkpoints().lease().isHeld()) {
      parts.open().abort();
    }
  }

  /** The transaction's connection can go silent while the lease is renewed on another. */
  private void watch() {
    try {
      boolean silent = parts.open().endIfSilent(parts.checkpoints().database());
      if (silent) {
        LOG.warn("consumer {}: ended a transaction whose connection has gone silent", name());
      }
    } catch (SQLException | RuntimeException e) {
      LOG.warn("consumer {}: looking after its transaction: {}", name(), Failures.describe(e));
    }
  }

  private void finish(ScheduledExecutorService keeper, ScheduledExecutorService watcher, ScheduledExecutorService reporter) {
    boolean standby = status().phase() == Phase.STANDBY;
    parts.progress().enter(Phase.STOPPED);
    keeper.shutdownNow();
    watcher.shutdownNow();
    reporter.shutdownNow();
    try {
      parts.checkpoints().lease().release();
      if (standby) { // The producer remembers the report of the copy that stops last.
        parts.progress().reached(parts.checkpoints().load().id());
      }
    } catch (SQLException | RuntimeException e) {
      LOG.warn("consumer {}: stopping: {}", name(), Failures.describe(e));
    }
    try {
      if (reporter.awaitTermination(5, TimeUnit.SECONDS)) {
        reports.finish();
      }
      keeper.awaitTermination(5, TimeUnit.SECONDS);
      watcher.awaitTermination(5, TimeUnit.SECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    } finally {
      parts.link().disconnect();
      ended.countDown();
    }
  }

  private ScheduledExecutorService every(Duration period, String job, Runnable task) {
    ScheduledExecutorService executor = Executors.newSingleThreadScheduledExecutor(work -> {
      var thread = new Thread(work, "outfeed-" + name() + "-" + job);
      thread.setDaemon(true);
      return thread;
    });
    executor.scheduleWithFixedDelay(task, 0, period.toMillis(), TimeUnit.MILLISECONDS);
    return executor;
  }

  /** A consumer's settings. End with {@link #once} or {@link #atLeastOnce}. */
  public static final class Builder {
    private final String name;
    private final Feed feed;
    private final DataSource source;
    private Transactions transactions;
    private Query query = Query.all();
    private Schema schema = Schema.DEFAULT;
    private int deadLetterAfter;

    private Builder(String name, Feed feed, DataSource source) {
      int bytes = name.getBytes(StandardCharsets.UTF_8).length;
      if (bytes == 0 || bytes > 255 || name.chars().anyMatch(Character::isISOControl)) {
        throw new IllegalArgumentException("the name " + Text.quote(name) + " must be 1 to 255 bytes without control characters");
      }
      this.name = name;
      this.feed = Objects.requireNonNull(feed, "feed");
      this.source = Objects.requireNonNull(source, "database");
      this.transactions = Transactions.of(source);
    }

    /** Selects events, all by default. A wider query does not bring back those that lie before the checkpoint. */
    public Builder query(Query selection) {
      query = Objects.requireNonNull(selection, "query");
      return this;
    }

    /** Names the schema of the checkpoints' tables, "outfeed" by default. */
    public Builder schema(String schemaName) {
      schema = new Schema(schemaName);
      return this;
    }

    /** Stores an event as a dead letter after so many failed attempts, and passes over it. With 0, the default, it blocks. */
    public Builder deadLetterAfter(int attempts) {
      if (attempts < 0) {
        throw new IllegalArgumentException("deadLetterAfter is " + attempts + "; it cannot be negative");
      }
      deadLetterAfter = attempts;
      return this;
    }

    /** Lets a framework manage the handler's transactions, which must be on the consumer's database. */
    public Builder transactions(Transactions managed) {
      transactions = Objects.requireNonNull(managed, "transactions");
      return this;
    }

    /**
     * What the handler writes through its transaction commits once, with the checkpoint, and with the rest of the
     * producer's transaction. The handler can be called again after a rollback, so it should have no other effects.
     */
    public FeedConsumer once(TransactionalHandler handler) {
      return build(Objects.requireNonNull(handler, "handler"), true);
    }

    /** The handler runs in no transaction, and the checkpoint follows it. After a crash, the latest events come again. */
    public FeedConsumer atLeastOnce(Handler handler) {
      Objects.requireNonNull(handler, "handler");
      return build((none, event) -> handler.handle(event), false);
    }

    private FeedConsumer build(TransactionalHandler handler, boolean once) {
      var database = new Database(source, schema);
      var checkpoints = new Checkpoints(database, name, new Purpose(database, name, query.filter()), new Lease(database, name));
      return new FeedConsumer(new Parts(name, query, handler, once, deadLetterAfter, transactions, new OpenTransaction(), checkpoints,
          new DeadLetters(database, name), new Link(feed), new Progress(), new CountDownLatch(1)));
    }
  }
}
