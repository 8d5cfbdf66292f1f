import { get, getText } from "./api.js";
import { h, show } from "./dom.js";
import { history } from "./events.js";
import { jsonLines, member, printable } from "./format.js";
import { card, empty, eventTable, eventType, failed, heading, instant, link, mono } from "./parts.js";

// json marks the lines that are not among earlier ones.
function json(lines, earlier) {
  const bare = (line) => line.replace(/,$/, "");
  const known = new Set(earlier?.map(bare));
  const content = earlier ? lines.map((line) => [known.has(bare(line)) ? line : h("mark", null, line), "\n"]) : lines.join("\n");
  return h("pre", { tabindex: 0 }, lines.length > 5000 ? lines.join("\n") : content);
}

async function readEvent(id, signal) {
  const text = await getText("events/" + encodeURIComponent(id), signal);
  const lines = jsonLines(text);
  return { ...JSON.parse(text), lines: member(lines, "payload"), previous: member(lines, "previous") };
}

function changes(e) {
  if (!e.changed && !e.previous) return null;
  const aside = e.changed ? mono(e.changed.join(", ")) : h("small", null, "the last state");
  return card("Previous values", aside, e.previous ? json(e.previous) : empty("The previous values are not kept"));
}

// transaction lists the other events that the caller may see of e's transaction.
function transaction(e, signal) {
  const list = h("div");
  const foot = history({ transaction: e.transaction_id }, signal, (found, more) => {
    const others = found.filter((other) => other.id !== e.id);
    show(list, others.length ? eventTable(others) : empty(more ? "No other event so far" : "No other event"));
  });
  return card("Same transaction", h("small", null, `from id ${e.transaction_id}`), list, foot);
}

async function historic(id, entity, signal) {
  const e = await readEvent(id, signal);
  const [before] = e.lines ? (await get("history", { ...entity, before: e.id, limit: 1 }, signal)).events : [];
  const earlier = before && (await readEvent(before.id, signal)).lines;
  const facts = [["Event", eventType(e.event_type)], ["Time", instant(e.time)], ...Object.entries(e.metadata ?? {}).map(([key, value]) => [key, mono(value)])];
  if (e.content_type) facts.push(["Content type", mono(e.content_type)]);
  const event = card(`As of event ${e.id}`, earlier && h("small", null, `changes since ${before.id} are marked`),
    e.lines ? json(e.lines, earlier)
    : e.payload_base64 ? [h("pre", { tabindex: 0 }, e.payload_base64), h("small", { class: "foot" }, "Not JSON, so shown in base64.")]
    : empty("This event has no payload", "A table that is tracked with history: true keeps the state at each event."),
    h("dl", null, facts.map(([name, value]) => [h("dt", null, printable(name)), h("dd", null, value)])));
  return h("div", { class: "cards" }, event, changes(e), transaction(e, signal));
}

const stateless = {
  ENTITY_GONE: "The entity is gone",
  NO_STATE: "No state is known",
  STATE_TOO_LARGE: "The state is too large",
  STATE_UNREADABLE: "The state cannot be read",
};

const current = (id, signal) =>
  getText(`events/${id}/state`, signal).then(
    (text) => json(jsonLines(text)),
    (error) => (error.reason in stateless ? empty(stateless[error.reason], printable(error.message)) : failed(error)));

export function entity(main, { event: chosen, ...entity }, signal) {
  const timeline = h("ul", { class: "timeline" });
  const then = h("div");
  const now = h("div");
  let events = [];

  const drawTimeline = () =>
    show(timeline, events.map((e) => h("li", { "data-key": e.id },
      h("a", { href: link("entity", { ...entity, event: e.id }), "aria-current": String(e.id) === chosen && "true", onclick: pick(e.id) },
        h("span", null, eventType(e.event_type), " ", h("span", { class: "soft" }, String(e.id))), instant(e.time)))));

  async function choose(id) {
    chosen = String(id);
    drawTimeline();
    const content = await historic(id, entity, signal).catch((error) => card(`As of event ${id}`, null, failed(error)));
    if (chosen === String(id)) then.replaceChildren(content);
  }

  const pick = (id) => (click) => {
    if (click.ctrlKey || click.metaKey || click.shiftKey) return;
    click.preventDefault();
    window.history.replaceState(null, "", click.currentTarget.href);
    choose(id);
  };

  const foot = history(entity, signal, async (found) => {
    const first = events.length === 0;
    events = [...found];
    if (events.length === 0) return show(now, empty("No events are kept for this entity", "Retention may have removed them."));
    if (!first) return drawTimeline();
    choose(chosen ?? events[0].id);
    now.replaceChildren(await current(events[0].id, signal));
  });
  main.append(
    heading(printable(`${entity.type ?? ""} ${entity.entity ?? ""}`), entity.tenant && ["Tenant ", mono(entity.tenant), " · "],
      h("a", { href: link("events", { type: entity.type }) }, "All events of this type")),
    h("div", { class: "split" }, card("Timeline", null, timeline, foot), h("div", { class: "columns" }, then, card("Current state", null, now))));
}
