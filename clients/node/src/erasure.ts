// Erasure appends a notice for each entity, on which a consumer drops that entity's dead letters.
import type { FeedEvent } from "./event.js";
import type { Filter } from "./generated/outfeed/v1/feed_service.js";

export const NOTICE = "erased";
/** The most event types that the server takes in a filter. */
const MAX_TYPES = 256;

export function isNotice(event: FeedEvent): boolean {
  return event.erased && event.eventType === NOTICE;
}

/** Widens a filter on event types or changed columns, so that the notices come too. */
export function withNotices(filter: Filter): Filter {
  const wider = leavesNoticesOut(filter) && filter.eventTypes.length < MAX_TYPES;
  // Changed columns select nothing but updates.
  const own = filter.eventTypes.length > 0 ? filter.eventTypes : ["updated"];
  return wider ? { ...filter, eventTypes: [...own, NOTICE] } : filter;
}

/** Whether an event has come only because the filter was widened. */
export function isHidden(filter: Filter, event: FeedEvent): boolean {
  return event.eventType === NOTICE && leavesNoticesOut(filter);
}

function leavesNoticesOut({ eventTypes, changed }: Filter): boolean {
  return eventTypes.length + changed.length > 0 && !eventTypes.includes(NOTICE);
}
