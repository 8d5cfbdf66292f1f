package io.outfeed.client;

import com.google.protobuf.ByteString;
import com.google.protobuf.Timestamp;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.List;

/** The events that one consumer gave up on. */
record DeadLetters(Database database, String name) {
  private static final String LETTER = " where consumer = ? and event_id = ? and time = ?";

  void add(Sql sql, Event event, Throwable failure, int attempts) throws SQLException {
    String insert = """
        insert into outfeed.dead_letters as l (consumer, event_id, time, transaction_id, entity_type, entity_id, event_type,
          tenant_id, content_type, payload, metadata, error, attempts, failed_at)
        values (?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''::bytea), ?, ?, ?, statement_timestamp())
        on conflict (consumer, event_id, time) do update
        set error = excluded.error, failed_at = excluded.failed_at, attempts = l.attempts + excluded.attempts""";
    String metadata = LetterMetadata.write(event);
    sql.execute(insert, name, event.id(), time(event), event.transactionId(), event.entityType(), event.entityId(),
        event.eventType(), event.tenantId(), event.contentType(), event.payload(), metadata, Failures.describe(failure), attempts);
  }

  /** If the event is erasure's notice, drops the letters that still hold what it removed. */
  void obey(Sql sql, Event event) throws SQLException {
    if (event.isErasure()) {
      sql.execute("""
          delete from outfeed.dead_letters
          where consumer = ? and entity_type = ? and entity_id = ? and tenant_id = ? and event_id < ?""",
          name, event.entityType(), event.entityId(), event.tenantId(), event.id());
    }
  }

  /** The first few that an operator has marked for another attempt. */
  List<Event> marked() throws SQLException {
    String query = "select * from outfeed.dead_letters where consumer = ? and retry order by event_id limit 16";
    return database.call(sql -> sql.all(DeadLetters::read, query, name));
  }

  void removeRetried(Sql sql, Event event) throws SQLException {
    if (sql.execute("delete from outfeed.dead_letters" + LETTER + " and retry", name, event.id(), time(event)) == 0) {
      throw new Restart("another copy has taken a dead letter, or an operator has dropped it");
    }
  }

  void failedAgain(Event event, Throwable failure) throws SQLException {
    String update = "update outfeed.dead_letters set retry = false, error = ?, attempts = attempts + 1, failed_at = now()";
    database.execute(update + LETTER, Failures.describe(failure), name, event.id(), time(event));
  }

  private static OffsetDateTime time(Event event) {
    return event.time().atOffset(ZoneOffset.UTC);
  }

  private static Event read(ResultSet row) throws SQLException {
    OffsetDateTime time = row.getObject("time", OffsetDateTime.class);
    byte[] payload = row.getBytes("payload");
    io.outfeed.v1.Event.Builder event = io.outfeed.v1.Event.newBuilder()
        .setId(row.getLong("event_id"))
        .setTransactionId(row.getLong("transaction_id"))
        .setTime(Timestamp.newBuilder().setSeconds(time.toEpochSecond()).setNanos(time.getNano()))
        .setEntityType(row.getString("entity_type"))
        .setEntityId(row.getString("entity_id"))
        .setEventType(row.getString("event_type"))
        .setTenantId(row.getString("tenant_id"))
        .setContentType(row.getString("content_type"))
        .setPayload(payload == null ? ByteString.EMPTY : ByteString.copyFrom(payload));
    LetterMetadata.read(row.getString("metadata"), event);
    return new Event(event.build());
  }
}
