import { h, show } from "./dom.js";
import { eventList } from "./history.js";
import { empty, eventTable, filters, heading, timeField, unknownType } from "./parts.js";

/**
 * The table shows whole seconds, so "until" such a time means until that second's end.
 * @param {string | undefined} time
 */
const endOfSecond = (time) => time?.replace(/(T\d\d:\d\d:\d\d)(\.0+)?(?![.\d])/, "$1.999999");

/** @type {Page} */
export const events = (main, query, signal, status) => {
  const list = h("div");
  /** @param {boolean} more */
  function nothing(more) {
    if (more) return empty("No match so far", "Older events have not been searched yet.");
    if (Object.keys(query).length === 0) return empty("The feed is empty", "Append an event, or track a table:", "outfeed serve --track TABLE");
    return unknownType(query, status) ?? empty("No event matches", "Types, ids and tenants must match exactly. Retention may also have removed events.");
  }
  const { foot } = eventList({ ...query, until: endOfSecond(query.until) }, signal, (found, more) => show(list, found.length ? eventTable(found) : nothing(more)));
  main.append(
    heading("Events", "Newest first, in this browser's time zone. An entity leads to its timeline and state."),
    filters("events", query, status, timeField("Since", "since", query.since), timeField("Until", "until", query.until)),
    h("section", { class: "card", "aria-label": "Events" }, list, foot));
};
