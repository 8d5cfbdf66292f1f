package io.outfeed.client;

import java.time.Instant;
import java.util.List;
import java.util.Map;

/** Says that an entity changed. It is immutable, so a handler may keep it. */
public final class Event {
  /** The type of the event that erasure appends. */
  static final String ERASED = "erased";

  private final io.outfeed.v1.Event message;

  /** Wraps a message of the contract, as for a test of a handler. */
  public Event(io.outfeed.v1.Event message) {
    this.message = message;
  }

  /** The event's position in the feed. Ids rise, have holes, and need 64 bits. */
  public long id() {
    return message.getId();
  }

  /** The id of the first event that its transaction wrote, which a filter or retention may have left out. */
  public long transactionId() {
    return message.getTransactionId() == 0 ? id() : message.getTransactionId();
  }

  /** What happened, such as "created". */
  public String eventType() {
    return message.getEventType();
  }

  public String entityType() {
    return message.getEntityType();
  }

  public String entityId() {
    return message.getEntityId();
  }

  /** Empty if the entity belongs to no tenant. */
  public String tenantId() {
    return message.getTenantId();
  }

  /** When the event was appended. */
  public Instant time() {
    return Instant.ofEpochSecond(message.getTime().getSeconds(), message.getTime().getNanos());
  }

  public String contentType() {
    return message.getContentType();
  }

  /** A copy of the payload, which is empty if there is none. */
  public byte[] payload() {
    return message.getPayload().toByteArray();
  }

  /** Reads a JSON payload with Jackson, with exact numbers. It throws if there is none, as after erasure. */
  public <T> T payload(Class<T> type) {
    if (message.getPayload().isEmpty()) {
      throw new IllegalStateException(this + (erased() ? " is erased" : " has no payload"));
    }
    return Json.MAPPER.readValue(payload(), type);
  }

  public Map<String, String> metadata() {
    return message.getMetadataMap();
  }

  /** Whether erasure has removed the content type, the payload and the metadata. */
  public boolean erased() {
    return message.getErased();
  }

  /** Whether this is the event that erasure appends for an entity: drop what you hold of its earlier events. */
  public boolean isErasure() {
    return erased() && eventType().equals(ERASED);
  }

  /** Of a table that is tracked with its changes: the columns that an update changed. */
  public List<String> changed() {
    return message.getChangedList();
  }

  /** Of such a table: a JSON object of the old values, or "". */
  public String previousJson() {
    return message.getPrevious();
  }

  /** What the entity is now, if {@link Query#withState} has asked for it. */
  public State state() {
    return new State(message.getState().getStatus(), message.getState().getJson());
  }

  /** The event as it came. */
  public io.outfeed.v1.Event message() {
    return message;
  }

  @Override
  public String toString() {
    return "event " + id() + " (" + Text.quote(eventType()) + " of " + Text.quote(entityType()) + " "
        + Text.quote(entityId()) + ")";
  }
}
