package io.outfeed.spring;

import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.core.Ordered;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Spring keeps a transaction bound while it runs the callbacks that follow its end. What those append would never commit. */
final class CommitWatch implements BeanPostProcessor {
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

  private static final class Marker implements TransactionExecutionListener {
    @Override
    public void afterBegin(TransactionExecution transaction, Throwable failure) {
      if (failure == null && transaction.isNewTransaction() && TransactionSynchronizationManager.isSynchronizationActive()) {
        TransactionSynchronizationManager.registerSynchronization(new Mark());
      }
    }
  }

  /** Spring Boot would give a listener only to a manager of its own making. */
  @Override
  public Object postProcessBeforeInitialization(Object bean, String name) {
    if (bean instanceof ConfigurableTransactionManager manager) {
      manager.addListener(new Marker());
    }
    return bean;
  }

  /** Whether this thread's transaction is over, or there is none. */
  static boolean hasEnded() {
    return !TransactionSynchronizationManager.isSynchronizationActive()
        || TransactionSynchronizationManager.getSynchronizations().stream().anyMatch(s -> s instanceof Mark mark && mark.committed);
  }
}
