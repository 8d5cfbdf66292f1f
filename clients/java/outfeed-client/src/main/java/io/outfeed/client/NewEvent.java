package io.outfeed.client;

import java.util.Map;
import java.util.Objects;

/**
 * An event to append. Begin with {@link #of}; each {@code with} method returns a copy.
 *
 * @param tenantId empty if the entity belongs to no tenant
 * @param payloadJson JSON text, or null for none
 */
public record NewEvent(
    String entityType, String entityId, String eventType, String tenantId, String payloadJson, Map<String, String> metadata) {

  public NewEvent {
    Objects.requireNonNull(entityType, "entityType");
    Objects.requireNonNull(entityId, "entityId");
    Objects.requireNonNull(eventType, "eventType");
    Objects.requireNonNull(tenantId, "tenantId");
    metadata = Map.copyOf(metadata);
  }

  public static NewEvent of(String entityType, String entityId, String eventType) {
    return new NewEvent(entityType, entityId, eventType, "", null, Map.of());
  }

  public NewEvent withTenant(String id) {
    return new NewEvent(entityType, entityId, eventType, id, payloadJson, metadata);
  }

  /** Sets the payload to what Jackson makes of a value, such as a record or a map. */
  public NewEvent withPayload(Object value) {
    return withPayloadJson(Json.MAPPER.writeValueAsString(value));
  }

  public NewEvent withPayloadJson(String json) {
    return new NewEvent(entityType, entityId, eventType, tenantId, json, metadata);
  }

  public NewEvent withMetadata(Map<String, String> values) {
    return new NewEvent(entityType, entityId, eventType, tenantId, payloadJson, values);
  }
}
