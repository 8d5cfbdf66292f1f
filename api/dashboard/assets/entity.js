import { getText, Problem, repeat } from "./api.js";
import { h, show } from "./dom.js";
import { eventCards } from "./event.js";
import { printable } from "./format.js";
import { eventList } from "./history.js";
import { json, parse } from "./json.js";
import { card, empty, eventType, failed, heading, instant, link, mono, plain } from "./parts.js";

/** @type {Record<string, string | undefined>} */
const stateless = {
  ENTITY_GONE: "The entity is gone",
  NO_STATE: "No state is known",
  STATE_TOO_LARGE: "The state is too large",
  STATE_UNREADABLE: "The state cannot be read",
};

/** @param {FeedEvent} e @param {AbortSignal} signal */
async function currentState(e, signal) {
  try {
    return json(parse(await getText(`events/${e.id}/state`, { across_tenants: true }, signal)));
  } catch (error) {
    const { reason, message } = Problem.of(error);
    return stateless[reason] ? empty(stateless[reason], printable(message)) : failed(error);
  }
}

/** @type {Page} */
export const entity = (main, { event: chosen, ...entity }, signal, status) => {
  const tracked = status.types.some((t) => t.name === entity.type && t.table);
  const about = h("span");
  const timeline = h("ul", { class: "timeline" });
  const then = h("div");
  const now = h("div");
  /** @type {FeedEvent[]} */
  let events = [];
  let stateReads = 0;

  const tenants = () => new Set(events.map((e) => e.tenant_id));

  // Unless its type is tracked, an id can name another entity in each tenant. The state is then the chosen event's.
  function subject() {
    const tenant = events.find((e) => String(e.id) === chosen)?.tenant_id;
    return events.find((e) => (tenant ? e.tenant_id === tenant : e.tenant_id)) ?? events.at(0);
  }

  function drawTimeline() {
    const several = tenants().size > 1;
    const tenant = subject()?.tenant_id;
    show(timeline, events.map((e) => h("li", { "data-key": e.id },
      h("a", { href: link("entity", { ...entity, event: e.id }), "aria-current": String(e.id) === chosen && "true", onclick: pick(e) },
        h("span", null, eventType(e.event_type), " ", h("span", { class: "soft" }, String(e.id))), instant(e.time),
        several && h("small", null, e.tenant_id ? ["tenant ", plain(e.tenant_id)] : "no tenant")))));
    if (entity.tenant !== undefined) {
      show(about, "Only tenant ", mono(entity.tenant), " · ", h("a", { href: link("entity", { ...entity, tenant: null, event: chosen }) }, "Show every tenant"), " · ");
    } else if (several) {
      show(about, h("a", { href: link("entity", { ...entity, tenant }) }, "Show only tenant ", mono(tenant)), " · ");
    } else {
      show(about, tenant && ["Tenant ", mono(tenant), " · "]);
    }
  }

  async function drawState() {
    const read = ++stateReads;
    const e = subject();
    const content = e ? await currentState(e, signal) : empty("No events are kept for this entity", "Retention may have removed them.");
    const whose = e && !tracked && tenants().size > 1 && h("small", null, "for tenant ", plain(e.tenant_id));
    if (read === stateReads) show(now, card("Current state", whose, content));
  }

  /** @param {string} id */
  async function choose(id) {
    chosen = id;
    drawTimeline();
    drawState();
    const content = await eventCards(id, tracked, signal).catch((error) => card(`As of event ${id}`, null, failed(error)));
    if (chosen === id) then.replaceChildren(content);
  }

  /** @param {FeedEvent} e */
  const pick = (e) => (/** @type {MouseEvent} */ click) => {
    if (click.ctrlKey || click.metaKey || click.shiftKey) return;
    click.preventDefault();
    history.replaceState(history.state, "", link("entity", { ...entity, event: e.id }));
    choose(String(e.id));
  };

  const { foot, refresh } = eventList(entity, signal, (found) => {
    const first = events.length === 0;
    events = found;
    drawTimeline();
    if (first && events.length > 0) choose(chosen ?? String(events[0].id));
    else if (first) drawState();
  });
  repeat(2000, signal, async () => {
    try {
      await refresh();
      await drawState();
    } catch (error) {
      show(now, card("Current state", null, failed(error)));
    }
  });
  main.append(
    heading([plain(entity.type ?? ""), " ", h("span", { class: "whole" }, plain(entity.entity ?? ""))],
      about, h("a", { href: link("events", { type: entity.type }) }, "All events of this type")),
    h("div", { class: "split" }, card("Timeline", null, timeline, foot), h("div", { class: "columns" }, then, now)));
};
