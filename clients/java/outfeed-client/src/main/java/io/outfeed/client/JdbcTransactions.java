package io.outfeed.client;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.SQLException;
import javax.sql.DataSource;

record JdbcTransactions(DataSource source) implements Transactions {
  @Override
  public void run(Work work) throws Exception {
    try (Connection connection = source.getConnection()) {
      boolean autoCommit = connection.getAutoCommit();
      connection.setAutoCommit(false);
      try {
        work.run(guarded(connection));
        connection.commit();
      } catch (Exception | Error failure) {
        rollBack(connection, autoCommit, failure);
        throw failure;
      }
      connection.setAutoCommit(autoCommit);
    }
  }

  private static void rollBack(Connection connection, boolean autoCommit, Throwable failure) {
    try {
      connection.rollback();
      connection.setAutoCommit(autoCommit);
    } catch (SQLException e) {
      failure.addSuppressed(e);
    }
  }

  /** A handler that ended the transaction would part its writes from the checkpoint. */
  private static Connection guarded(Connection connection) {
    InvocationHandler guard = (proxy, method, arguments) -> {
      boolean ends = switch (method.getName()) {
        case "commit", "rollback", "close" -> arguments == null;
        case "setAutoCommit" -> (Boolean) arguments[0];
        default -> false;
      };
      if (ends) {
        throw new SQLException("a handler must not call " + method.getName() + ": its transaction commits with the checkpoint");
      }
      try {
        return method.invoke(connection, arguments);
      } catch (InvocationTargetException e) {
        throw e.getCause();
      }
    };
    return (Connection) Proxy.newProxyInstance(Sql.class.getClassLoader(), new Class<?>[] {Connection.class}, guard);
  }
}
