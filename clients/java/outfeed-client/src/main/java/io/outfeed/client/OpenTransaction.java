package io.outfeed.client;

import java.sql.Connection;
import java.sql.SQLException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A consumer's transaction, which another thread can end. No interrupt reaches a thread that waits for a statement. */
final class OpenTransaction {
  private static final Logger LOG = LoggerFactory.getLogger(FeedConsumer.class);

  private Connection connection;

  void run(Transactions transactions, Transactions.Work work) throws Exception {
    try {
      transactions.run(transaction -> {
        set(transaction);
        work.run(transaction);
      });
    } finally {
      set(null);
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

  private synchronized void set(Connection open) {
    connection = open;
  }
}
