package io.outfeed.client;

import io.outfeed.v1.StateStatus;
import tools.jackson.databind.DeserializationFeature;

/**
 * What an entity is now, which can be newer than its event.
 *
 * @param json the exact text if the state is {@link #found}, and otherwise empty
 */
public record State(StateStatus status, String json) {
  public boolean found() {
    return status == StateStatus.STATE_STATUS_FOUND;
  }

  /** The entity is deleted, or has another key or tenant. No other status is a reason to delete a copy. */
  public boolean gone() {
    return status == StateStatus.STATE_STATUS_ENTITY_GONE;
  }

  /**
   * Reads the state with Jackson, with exact numbers. It throws unless the state is found, and if a record has a
   * component that the state lacks.
   */
  public <T> T as(Class<T> type) {
    if (!found()) {
      boolean asked = status != StateStatus.STATE_STATUS_UNSPECIFIED;
      throw new IllegalStateException(asked ? "there is no state: " + status : "the consumer has not asked for state");
    }
    return Json.MAPPER.readerFor(type).with(DeserializationFeature.FAIL_ON_MISSING_CREATOR_PROPERTIES).readValue(json);
  }
}
