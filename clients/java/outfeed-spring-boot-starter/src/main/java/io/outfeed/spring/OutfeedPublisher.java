package io.outfeed.spring;

import io.outfeed.client.NewEvent;
import io.outfeed.client.Outbox;
import io.outfeed.client.OutfeedException;
import io.outfeed.client.OutfeedException.Reason;
import java.sql.Connection;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import javax.sql.DataSource;
import org.springframework.transaction.IllegalTransactionStateException;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionTemplate;

/**
 * Appends events in the current {@code @Transactional}. Without one, each method throws an {@link OutfeedException}. A
 * failure marks the transaction for rollback, so that its rows cannot commit without their events.
 */
public final class OutfeedPublisher {
  private final Outbox outbox;
  private final DataSource source;
  private final TransactionTemplate current;

  public OutfeedPublisher(Outbox outbox, DataSource source, PlatformTransactionManager manager) {
    this.outbox = outbox;
    this.source = source;
    this.current = new TransactionTemplate(manager);
    this.current.setPropagationBehavior(TransactionDefinition.PROPAGATION_MANDATORY);
  }

  public void append(NewEvent... events) {
    append(List.of(events));
  }

  public void append(List<NewEvent> events) {
    join(transaction -> outbox.append(transaction, events));
  }

  /** Adds to the metadata of the transaction's later events, those of tracked tables too. */
  public void annotate(Map<String, String> annotation) {
    join(transaction -> outbox.annotate(transaction, annotation));
  }

  private void join(Consumer<Connection> work) {
    if (CommitWatch.hasEnded()) {
      throw new OutfeedException(Reason.NO_TRANSACTION, "there is no open transaction to commit with: "
          + "call the publisher from a @Transactional method, and before its commit");
    }
    try {
      current.executeWithoutResult(status -> work.accept(SpringTransactions.connection(source)));
    } catch (IllegalTransactionStateException e) {
      throw new OutfeedException(Reason.NO_TRANSACTION,
          "there is no transaction on the outbox's database: call the publisher from a @Transactional method", e);
    }
  }
}
