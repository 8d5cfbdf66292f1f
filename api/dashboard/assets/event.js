// One event of an entity: its payload, what it changed, and the rest of its transaction.

import { get, getText } from "./api.js";
import { h, show } from "./dom.js";
import { eventList } from "./history.js";
import { json, member, parse } from "./json.js";
import { card, empty, eventTable, eventType, instant, mono, plain } from "./parts.js";

// The events whose payload, in a tracked type, is the row.
const captured = ["created", "updated", "snapshot"];

// How many earlier events are searched for a payload to compare with.
const lookBack = 25;

/** @typedef {Awaited<ReturnType<typeof readEvent>>} WholeEvent */

/** @param {string | number} id @param {AbortSignal} signal */
async function readEvent(id, signal) {
  const text = await getText("events/" + encodeURIComponent(id), {}, signal);
  /** @type {FeedEvent} */
  const event = JSON.parse(text);
  const exact = parse(text);
  return { ...event, payload: member(exact, "payload"), previous: member(exact, "previous") };
}

/**
 * baseline finds the latest earlier payload that describes the same thing as e's. A tracked row is one in
 * every tenant, whereas other ids can name another entity in each.
 * @param {FeedEvent} e @param {boolean} tracked @param {AbortSignal} signal
 */
async function baseline(e, tracked, signal) {
  const alike = tracked ? { event_type: captured.includes(e.event_type) ? captured : e.event_type } : { tenant: e.tenant_id };
  const { events, next } = await get("history", { type: e.entity_type, entity: e.entity_id, ...alike, before: e.id, limit: lookBack }, signal);
  for (const { id } of events) {
    const { payload } = await readEvent(id, signal);
    if (payload) return { payload, note: `changes since ${id} are marked` };
  }
  return { note: next ? "no recent payload to compare with" : "no earlier payload to compare with" };
}

/** @param {WholeEvent} e @param {import("./json.js").Value | undefined} earlier */
function payload(e, earlier) {
  if (e.payload) return json(e.payload, earlier);
  if (e.payload_base64) return [h("pre", { tabindex: 0 }, e.payload_base64), h("small", { class: "foot" }, "Not JSON, so shown in base64.")];
  if (e.erased) return empty("This event's payload was erased");
  return empty("This event has no payload", captured.includes(e.event_type) && "A table that is tracked with history: true keeps the state at each event.");
}

/** @param {WholeEvent} e */
function facts(e) {
  /** @param {Content} name @param {Content} value */
  const fact = (name, value) => [h("dt", null, name), h("dd", null, value)];
  return h("dl", null,
    fact("Event", eventType(e.event_type)),
    fact("Time", instant(e.time)),
    e.tenant_id && fact("Tenant", mono(e.tenant_id)),
    Object.entries(e.metadata ?? {}).map(([key, value]) => fact(plain(key), mono(value))),
    e.content_type && fact("Content type", mono(e.content_type)));
}

/** @param {WholeEvent} e */
function previousValues(e) {
  if (!e.changed && !e.previous) return null;
  const aside = e.changed ? mono(e.changed.join(", ")) : h("small", null, "the last state");
  return card("Previous values", aside, e.previous ? json(e.previous) : empty("The previous values are not kept"));
}

/**
 * transaction lists the other events that the caller may see of e's transaction.
 * @param {FeedEvent} e @param {AbortSignal} signal
 */
function transaction(e, signal) {
  const list = h("div");
  const { foot } = eventList({ transaction: e.transaction_id }, signal, (found, more) => {
    const others = found.filter((other) => other.id !== e.id);
    show(list, others.length ? eventTable(others) : empty(more ? "No other event so far" : "No other event"));
  });
  return card("Same transaction", h("small", null, `from id ${e.transaction_id}`), list, foot);
}

/** @param {string} id @param {boolean} tracked @param {AbortSignal} signal */
export async function eventCards(id, tracked, signal) {
  const e = await readEvent(id, signal);
  const earlier = e.payload && (await baseline(e, tracked, signal));
  return h("div", { class: "cards" },
    card(`As of event ${e.id}`, earlier && h("small", null, earlier.note), payload(e, earlier?.payload), facts(e)),
    previousValues(e),
    transaction(e, signal));
}
