package io.outfeed.spring;

import io.outfeed.client.OutfeedException;
import io.outfeed.client.OutfeedException.Reason;
import io.outfeed.client.Transactions;
import java.sql.Connection;
import javax.sql.DataSource;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** One listener's transactions, which the application's manager begins and ends. */
final class SpringTransactions implements Transactions {
  private final PlatformTransactionManager manager;
  private final DataSource source;
  private TransactionStatus current;

  SpringTransactions(PlatformTransactionManager manager, DataSource source) {
    this.manager = manager;
    this.source = source;
  }

  /** The connection of this thread's transaction. */
  static Connection connection(DataSource source) {
    if (!TransactionSynchronizationManager.hasResource(source)) {
      throw new OutfeedException(Reason.NO_TRANSACTION, "the transaction manager does not manage the primary DataSource");
    }
    return DataSourceUtils.getConnection(source);
  }

  @Override
  public void run(Work work) throws Exception {
    current = manager.getTransaction(TransactionDefinition.withDefaults());
    try {
      work.run(connection(source));
    } catch (Exception | Error failure) {
      rollBack(failure);
      throw failure;
    }
    manager.commit(current);
  }

  /** Brings out, while its event is known, a failure that would otherwise wait for the commit or undo it in silence. */
  void settle() {
    if (current.isRollbackOnly()) {
      throw new IllegalStateException("the listener has marked its transaction for rollback");
    }
    current.flush();
  }

  private void rollBack(Throwable failure) {
    try {
      manager.rollback(current);
    } catch (RuntimeException e) {
      failure.addSuppressed(e);
    }
  }
}
