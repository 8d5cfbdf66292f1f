package io.outfeed.client;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A consumer's transaction, which another thread can end. No interrupt reaches a thread that waits for a statement. */
final class OpenTransaction {
  private static final Logger LOG = LoggerFactory.getLogger(FeedConsumer.class);

  private Connection connection;
  private Backend backend;

  /** Only the thread that watches uses these two: what was open at its last look, and the probe that it began then. */
  private Backend looked;
  private Future<?> probe;

  void run(Transactions transactions, Transactions.Work work) throws Exception {
    try {
      transactions.run(transaction -> {
        set(transaction, null);
        set(transaction, Backend.of(transaction));
        work.run(transaction);
      });
    } finally {
      set(null, null);
    }
  }

  /** Closes its socket, if one is open. */
  synchronized void abort() {
    try {
      if (connection != null && !connection.isClosed()) {
        connection.abort(Runnable::run);
      }
    } catch (SQLException e) {
      LOG.warn("ending a consumer's transaction: {}", Failures.describe(e));
    }
  }

  /**
   * Ends the transaction if it waits for a statement that the server is not at work on, and then returns true. A slow
   * statement and a slow handler both go on. Call it from one thread, about once a second.
   */
  boolean endIfSilent(Database database) throws SQLException {
    Backend watched = backend();
    boolean lasting = watched != null && watched == looked;
    looked = watched;
    if (!lasting || watched.isAtWork(database)) {
      probe = null;
      return false;
    }
    synchronized (this) {
      if (backend != watched) {
        return false;
      }
      if (probe == null || probe.isDone()) {
        probe = probe(connection);
        return false;
      }
      abort();
    }
    watched.end(database);
    return true;
  }

  /** Is done once no statement awaits its answer: the driver serves one call at a time, and this one sends nothing. */
  private static Future<?> probe(Connection connection) {
    var call = new FutureTask<>(connection::getWarnings);
    var thread = new Thread(call, Thread.currentThread().getName() + "-probe");
    thread.setDaemon(true);
    thread.start();
    return call;
  }

  private synchronized Backend backend() {
    return backend;
  }

  private synchronized void set(Connection open, Backend serving) {
    connection = open;
    backend = serving;
  }
}
