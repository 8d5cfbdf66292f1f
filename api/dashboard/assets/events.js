import { get } from "./api.js";
import { h, show } from "./dom.js";
import { empty, eventTable, failed, filters, heading, timeField } from "./parts.js";

// A filter that no index covers is searched in stretches. This many go by without a click.
const stretches = 10;

// history loads pages of events, newest first, and has draw show them. It returns the footer that loads more.
export function history(query, signal, draw) {
  const events = [];
  const foot = h("div", { class: "foot" });
  let next, busy;
  async function load() {
    if (busy) return;
    busy = true;
    try {
      const had = events.length;
      for (let i = 0; i < stretches && events.length === had && (i === 0 || next); i++) {
        const page = await get("history", { ...query, ...(next && { before: next }) }, signal);
        events.push(...page.events);
        next = page.next;
      }
      draw(events, Boolean(next));
      show(foot, next && [h("button", { onclick: load }, "Load older"), h("span", { class: "soft" }, ` Searched back to id ${next}`)]);
    } catch (error) {
      show(foot, failed(error), h("button", { onclick: load }, "Try again"));
    }
    busy = false;
  }
  load();
  return foot;
}

export function events(main, query, signal, status) {
  const list = h("div");
  const nothing = (more) =>
    more ? empty("No match so far", "Older events have not been searched yet.")
    : Object.keys(query).length > 0 ? empty("No event matches", "Types, ids and tenants must match exactly. Retention may also have removed events.")
    : empty("The feed is empty", "Append an event, or track a table:", "outfeed serve --track TABLE");
  main.append(
    heading("Events", "Newest first, in this browser's time zone. An entity leads to its timeline and state."),
    filters("events", query, status, timeField("Since", "since", query.since), timeField("Until", "until", query.until)),
    h("section", { class: "card", "aria-label": "Events" }, list,
      history(query, signal, (found, more) => show(list, found.length ? eventTable(found) : nothing(more)))));
}
