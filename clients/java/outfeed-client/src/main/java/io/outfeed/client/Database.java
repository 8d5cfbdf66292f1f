package io.outfeed.client;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.Optional;
import javax.sql.DataSource;

/** A consumer's database, for statements that commit by themselves. It keeps no connection between them. */
record Database(DataSource source, Schema schema) {
  /** Ends a statement on a connection that has gone silent. */
  static final int TIMEOUT_MILLIS = 15_000;

  interface Call<T> {
    T run(Sql sql) throws SQLException;
  }

  <T> T call(Call<T> call) throws SQLException {
    try (Connection connection = source.getConnection()) {
      boolean autoCommit = connection.getAutoCommit();
      int timeout = connection.getNetworkTimeout();
      connection.setAutoCommit(true);
      connection.setNetworkTimeout(Runnable::run, TIMEOUT_MILLIS);
      try {
        return call.run(new Sql(connection, schema));
      } finally {
        if (!connection.isClosed()) {
          connection.setNetworkTimeout(Runnable::run, timeout);
          connection.setAutoCommit(autoCommit);
        }
      }
    }
  }

  int execute(String statement, Object... arguments) throws SQLException {
    return call(sql -> sql.execute(statement, arguments));
  }

  <T> Optional<T> first(Sql.Row<T> reader, String query, Object... arguments) throws SQLException {
    return call(sql -> sql.first(reader, query, arguments));
  }
}
