package io.outfeed.client;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Runs statements that are written for the default schema. */
record Sql(Connection connection, Schema schema) {
  interface Row<T> {
    T read(ResultSet row) throws SQLException;
  }

  /** Returns the number of rows changed, or -1 for a query. */
  int execute(String sql, Object... arguments) throws SQLException {
    try (PreparedStatement statement = connection.prepareStatement(schema.adapt(sql))) {
      bind(statement, arguments);
      statement.execute();
      return statement.getUpdateCount();
    }
  }

  <T> List<T> all(Row<T> reader, String sql, Object... arguments) throws SQLException {
    try (PreparedStatement statement = connection.prepareStatement(schema.adapt(sql))) {
      bind(statement, arguments);
      ResultSet rows = statement.executeQuery();
      var all = new ArrayList<T>();
      while (rows.next()) {
        all.add(reader.read(rows));
      }
      return all;
    }
  }

  <T> Optional<T> first(Row<T> reader, String sql, Object... arguments) throws SQLException {
    return all(reader, sql, arguments).stream().findFirst();
  }

  private static void bind(PreparedStatement statement, Object... arguments) throws SQLException {
    for (int i = 0; i < arguments.length; i++) {
      statement.setObject(i + 1, arguments[i]);
    }
  }
}
