import { checkFlag, checkTexts } from "./check.js";
import type { Filter } from "./generated/outfeed/v1/feed_service.js";

/** Which events to read. An event must match every list, and a missing or empty list matches everything. */
export interface Query {
  /** Entity types. */
  types?: readonly string[] | undefined;
  eventTypes?: readonly string[] | undefined;
  tenants?: readonly string[] | undefined;
  /** Entity ids. */
  entities?: readonly string[] | undefined;
  /** Selects the updates that changed one of these columns, in tables that are tracked with their changes. */
  changed?: readonly string[] | undefined;
  /** Asks for each entity's current state with its event. */
  state?: boolean | undefined;
  /** Without a cursor or checkpoint, begins at the head and not at the oldest event kept. */
  fromNow?: boolean | undefined;
}

export const QUERY_KEYS = ["types", "eventTypes", "tenants", "entities", "changed", "state", "fromNow"];

/** A query that has been checked. */
export interface Selection {
  filter: Filter;
  state: boolean;
  fromNow: boolean;
}

export function select(query: Query): Selection {
  return {
    filter: {
      entityTypes: checkTexts("types", query.types ?? []),
      eventTypes: checkTexts("eventTypes", query.eventTypes ?? []),
      tenantIds: checkTexts("tenants", query.tenants ?? []),
      entityIds: checkTexts("entities", query.entities ?? []),
      changed: checkTexts("changed", query.changed ?? []),
    },
    state: checkFlag("state", query.state ?? false),
    fromNow: checkFlag("fromNow", query.fromNow ?? false),
  };
}
