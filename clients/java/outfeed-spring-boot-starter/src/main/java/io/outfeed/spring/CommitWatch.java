package io.outfeed.spring;

import org.springframework.core.Ordered;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Spring keeps a transaction bound while it runs the callbacks that follow its end. What those append would never commit. */
final class CommitWatch implements TransactionExecutionListener {
  private static final class Mark implements TransactionSynchronization {
    private boolean committed;

    @Override
    public int getOrder() {
      return Ordered.HIGHEST_PRECEDENCE;
    }

    @Override
    public void afterCommit() {
      committed = true;
    }
  }

  @Override
  public void afterBegin(TransactionExecution transaction, Throwable failure) {
    if (failure == null && transaction.isNewTransaction() && TransactionSynchronizationManager.isSynchronizationActive()) {
      TransactionSynchronizationManager.registerSynchronization(new Mark());
    }
  }

  /** Whether this thread's transaction is over, or there is none. */
  static boolean hasEnded() {
    return !TransactionSynchronizationManager.isSynchronizationActive()
        || TransactionSynchronizationManager.getSynchronizations().stream().anyMatch(s -> s instanceof Mark mark && mark.committed);
  }
}
