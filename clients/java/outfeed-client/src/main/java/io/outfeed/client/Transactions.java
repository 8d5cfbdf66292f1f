package io.outfeed.client;

import java.sql.Connection;
import javax.sql.DataSource;

/** Begins and ends the transactions that a consumer's handler runs in. A framework that manages them implements it. */
public interface Transactions {
  /** What runs in a transaction. */
  interface Work {
    void run(Connection transaction) throws Exception;
  }

  /** Runs work in a new transaction on this thread. It returns only if that has committed, and rolls back if work throws. */
  void run(Work work) throws Exception;

  /** Plain JDBC transactions. */
  static Transactions of(DataSource source) {
    return new JdbcTransactions(source);
  }
}
