package io.outfeed.spring;

import io.outfeed.client.NewEvent;
import io.outfeed.client.Outbox;
import io.outfeed.client.OutfeedException;
import io.outfeed.client.OutfeedException.Reason;
import java.sql.Connection;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import javax.sql.DataSource;
import org.springframework.transaction.IllegalTransactionStateException;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.TransactionStatus;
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

  /** As {@link #append(List)}. */
  public void append(NewEvent... events) {
    append(List.of(events));
  }

  /**
   * Flushes JPA, and then appends. Rows must be locked before their events are appended, or two transactions could
   * change a row in one order and have their events in the other.
   */
  public void append(List<NewEvent> events) {
    join((status, transaction) -> {
      if (!inEntityCallback()) {
        status.flush();
      }
      outbox.append(transaction, events);
    });
  }

  /** Adds to the metadata of the transaction's later events, those of tracked tables too. */
  public void annotate(Map<String, String> annotation) {
    join((status, transaction) -> outbox.annotate(transaction, annotation));
  }

  /** A callback such as {@code @PostUpdate} runs inside a flush, which Hibernate cannot begin again. */
  private static boolean inEntityCallback() {
    return StackWalker.getInstance().walk(frames -> frames.anyMatch(frame -> frame.getClassName().startsWith("org.hibernate.event.")));
  }

  private void join(BiConsumer<TransactionStatus, Connection> work) {
    if (CommitWatch.hasEnded()) {
      throw new OutfeedException(Reason.NO_TRANSACTION, "there is no open transaction to commit with: "
          + "call the publisher from a @Transactional method, and before its commit");
    }
    try {
      current.executeWithoutResult(status -> work.accept(status, SpringTransactions.connection(source)));
    } catch (IllegalTransactionStateException e) {
      throw new OutfeedException(Reason.NO_TRANSACTION,
          "there is no transaction on the outbox's database: call the publisher from a @Transactional method", e);
    }
  }
}
