package io.outfeed.client;

import io.outfeed.client.OutfeedException.Reason;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;

/** Appends events in the caller's PostgreSQL transaction, so that they commit with its rows. It is safe for concurrent use. */
public final class Outbox {
  private static final String APPEND = """
      select outfeed.append(entity_type, entity_id, event_type, tenant_id, payload::jsonb, metadata::jsonb)
      from unnest(?::text[], ?::text[], ?::text[], ?::text[], ?::text[], ?::text[])
        with ordinality e (entity_type, entity_id, event_type, tenant_id, payload, metadata, n)
      order by n""";

  /** The SQLSTATEs of a missing schema and a missing function. */
  private static final Set<String> NOT_INSTALLED = Set.of("3F000", "42883");

  private final Schema schema;

  /** The outbox in the schema {@code outfeed}. */
  public Outbox() {
    this.schema = Schema.DEFAULT;
  }

  public Outbox(String schema) {
    this.schema = new Schema(schema);
  }

  /** As {@link #append(Connection, List)}. */
  public void append(Connection transaction, NewEvent... events) {
    append(transaction, List.of(events));
  }

  /**
   * Appends events in their order, in one statement, with the current trace context.
   *
   * @throws OutfeedException if the connection is in auto-commit mode, or the database fails the statement
   */
  public void append(Connection transaction, List<NewEvent> events) {
    call(transaction, APPEND,
        column(events, NewEvent::entityType),
        column(events, NewEvent::entityId),
        column(events, NewEvent::eventType),
        column(events, NewEvent::tenantId),
        column(events, NewEvent::payloadJson),
        column(events, event -> json(event.metadata())));
  }

  /**
   * Adds to the metadata of the transaction's later events, those of tracked tables too. The current trace context
   * comes along.
   *
   * @throws OutfeedException as {@link #append(Connection, List)} does
   */
  public void annotate(Connection transaction, Map<String, String> annotation) {
    call(transaction, "select outfeed.annotate(?::jsonb)", whole(json(annotation)));
  }

  private void call(Connection transaction, String sql, Object... arguments) {
    try {
      if (transaction.getAutoCommit()) {
        throw new OutfeedException(Reason.NO_TRANSACTION,
            "the connection is in auto-commit mode, so there is no transaction to commit with; call setAutoCommit(false)");
      }
      new Sql(transaction, schema).execute(sql, arguments);
    } catch (SQLException e) {
      boolean missing = NOT_INSTALLED.contains(String.valueOf(e.getSQLState()));
      String hint = missing ? "the outbox in schema \"" + schema.name() + "\" is missing or old; run outfeed migrate: " : "";
      throw new OutfeedException(Reason.DATABASE, hint + e.getMessage(), e);
    }
  }

  private static String json(Map<String, String> metadata) {
    return Json.MAPPER.writeValueAsString(Traces.inject(metadata));
  }

  private static String[] column(List<NewEvent> events, Function<NewEvent, String> field) {
    return events.stream().map(field).map(Outbox::whole).toArray(String[]::new);
  }

  /** The driver would store half a surrogate pair as a question mark. */
  private static String whole(String text) {
    if (text != null && !StandardCharsets.UTF_8.newEncoder().canEncode(text)) {
      throw new IllegalArgumentException("an event or annotation has text that is not Unicode: half of a surrogate pair");
    }
    return text;
  }
}
