package io.outfeed.client;

import java.sql.Connection;
import java.sql.SQLException;

/** The server's end of one transaction. The two ids tell it from any other, also on another server. */
record Backend(int pid, String xid) {
  private static final String OWN = "from pg_stat_activity where pid = ? and backend_xid = ?::xid8::xid";
  private static final String RESTING = "state like 'idle%' and state_change < now() - interval '3 seconds'";

  static Backend of(Connection transaction) throws SQLException {
    int timeout = transaction.getNetworkTimeout();
    transaction.setNetworkTimeout(Runnable::run, Database.TIMEOUT_MILLIS);
    try {
      return new Sql(transaction, Schema.DEFAULT)
          .first(row -> new Backend(row.getInt(1), row.getString(2)), "select pg_backend_pid(), pg_current_xact_id()::text")
          .orElseThrow();
    } finally {
      if (!transaction.isClosed()) {
        transaction.setNetworkTimeout(Runnable::run, timeout);
      }
    }
  }

  /** Whether it runs a statement, or has answered one only just now. */
  boolean isAtWork(Database database) throws SQLException {
    return database.first(row -> true, "select " + OWN + " and (" + RESTING + ") is not true", pid, xid).isPresent();
  }

  /** The server may never learn that its client has gone, and a retry would wait for its locks. */
  void end(Database database) throws SQLException {
    database.execute("select pg_terminate_backend(pid) " + OWN, pid, xid);
  }
}
