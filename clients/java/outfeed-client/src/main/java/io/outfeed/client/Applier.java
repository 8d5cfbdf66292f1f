package io.outfeed.client;

import io.opentelemetry.context.Scope;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;

/** Makes single attempts at events, and keeps the checkpoint that they lead to. */
final class Applier {
  /** What is recorded in the transaction that ends an attempt. */
  interface Record {
    void write(Sql sql) throws SQLException;
  }

  /** A failure that the events may be the cause of. */
  static final class Failed extends Exception {
    private static final long serialVersionUID = 1L;

    Failed(String what, Throwable cause) {
      super(what, cause, true, false);
    }
  }

  private final Parts parts;
  private Checkpoint stored;
  private long storedAt = System.nanoTime();

  Applier(Parts parts, Checkpoint stored) {
    this.parts = parts;
    this.stored = stored;
  }

  Checkpoint stored() {
    return stored;
  }

  long nanosSinceStored() {
    return System.nanoTime() - storedAt;
  }

  /** Handles events and moves the checkpoint, in one transaction. */
  void handleAndStore(List<Event> events, Checkpoint to, Record record) throws Exception {
    try {
      parts.open().run(parts.transactions(), transaction -> {
        var sql = new Sql(transaction, parts.checkpoints().database().schema());
        for (Event event : events) {
          handle(transaction, event);
          parts.letters().obey(sql, event);
        }
        record.write(sql);
        parts.checkpoints().move(sql, stored, to);
      });
    } catch (SQLException | RuntimeException e) {
      // A deferred constraint, or a failed statement whose error the handler dropped, shows only at the end.
      if (Failures.isRefused(e)) {
        throw new Failed("the transaction of " + events.get(0), e);
      }
      throw e;
    }
    moved(to);
  }

  /** Handles an event in no transaction. */
  void handle(Event event) throws Failed, InterruptedException, SQLException {
    handle(null, event);
    if (event.isErasure()) {
      parts.checkpoints().database().call(sql -> {
        parts.letters().obey(sql, event);
        return null;
      });
    }
  }

  void store(Checkpoint to) throws SQLException {
    parts.checkpoints().database().call(sql -> {
      parts.checkpoints().move(sql, stored, to);
      return null;
    });
    moved(to);
  }

  void store(Checkpoint to, Record record) throws Exception {
    Database database = parts.checkpoints().database();
    parts.open().run(Transactions.of(database.source()), transaction -> {
      var sql = new Sql(transaction, database.schema());
      record.write(sql);
      parts.checkpoints().move(sql, stored, to);
    });
    moved(to);
  }

  private void handle(Connection transaction, Event event) throws Failed, InterruptedException {
    parts.checkTurn();
    if (event.eventType().equals(Event.ERASED) && parts.query().omitsErasures()) {
      return;
    }
    Scope trace = Traces.extract(event.metadata()).makeCurrent();
    try (trace) {
      parts.handler().handle(transaction, event);
    } catch (InterruptedException e) {
      throw e;
    } catch (Exception e) {
      throw new Failed(event.toString(), e);
    }
  }

  private void moved(Checkpoint to) {
    stored = to;
    storedAt = System.nanoTime();
    parts.progress().reached(to.id());
  }
}
