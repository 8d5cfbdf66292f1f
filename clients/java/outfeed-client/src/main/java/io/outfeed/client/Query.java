package io.outfeed.client;

import io.outfeed.v1.Filter;
import java.util.List;

/**
 * Which events to read. Begin with {@link #all} or {@link #types}; each {@code with} method returns a copy. An event
 * must match every list, and an empty list matches everything.
 */
public record Query(Filter filter, boolean state, boolean fromNow) {
  /** The most names in one list that a producer takes. */
  private static final int MAX_TYPES = 256;

  public static Query all() {
    return types();
  }

  /** Selects by entity type. */
  public static Query types(String... types) {
    return new Query(Filter.newBuilder().addAllEntityTypes(List.of(types)).build(), false, false);
  }

  public Query withEventTypes(String... types) {
    return with(filter.toBuilder().clearEventTypes().addAllEventTypes(List.of(types)));
  }

  public Query withTenants(String... ids) {
    return with(filter.toBuilder().clearTenantIds().addAllTenantIds(List.of(ids)));
  }

  public Query withEntities(String... ids) {
    return with(filter.toBuilder().clearEntityIds().addAllEntityIds(List.of(ids)));
  }

  /** Selects the updates that changed one of these columns, in tables that are tracked with their changes. */
  public Query withChanged(String... columns) {
    return with(filter.toBuilder().clearChanged().addAllChanged(List.of(columns)));
  }

  /** Asks for each entity's current state with its event. */
  public Query withState(boolean wanted) {
    return new Query(filter, wanted, fromNow);
  }

  /** Makes a reader that has no checkpoint begin at the head, and not at the oldest event kept. */
  public Query withFromNow(boolean wanted) {
    return new Query(filter, state, wanted);
  }

  /** Also selects erasures, whatever the event types, since they drop dead letters. */
  Query withErasures() {
    if (!omitsErasures() || filter.getEventTypesCount() >= MAX_TYPES) {
      return this;
    }
    Filter.Builder wider = filter.toBuilder();
    if (filter.getEventTypesCount() == 0) {
      wider.addEventTypes("updated"); // which is all that a filter on changed columns selects
    }
    return with(wider.addEventTypes(Event.ERASED));
  }

  boolean omitsErasures() {
    return filter.getEventTypesCount() + filter.getChangedCount() > 0 && !filter.getEventTypesList().contains(Event.ERASED);
  }

  private Query with(Filter.Builder changed) {
    return new Query(changed.build(), state, fromNow);
  }
}
