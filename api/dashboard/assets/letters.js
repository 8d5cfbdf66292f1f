import { get, post, repeat } from "./api.js";
import { limited } from "./connectors.js";
import { h, show } from "./dom.js";
import { plural, printable } from "./format.js";
import { action, ago, ask, card, empty, entityLink, eventType, failed, heading, link, message, mono, pill, table, toast } from "./parts.js";

export function letters(main, query, signal, status) {
  const pages = new Map(); // by consumer: a page, or an Error
  const wanted = () => status.dead_letters.filter((l) => !query.consumer || l.consumer === query.consumer);

  async function load() {
    await Promise.all(wanted().map(async ({ consumer }) =>
      pages.set(consumer, await get("dead-letters", { consumer, after: query.after }, signal).catch((error) => error))));
    draw();
  }

  async function change(verb, consumer, which) {
    const n = plural((await post("dead-letters/" + verb, { consumer, ...which })).dead_letters, "dead letter");
    load();
    return verb === "drop" ? `Dropped ${n}` : `${consumer} will try ${n} again`;
  }

  const buttons = (consumer, suffix, about, which) => h("div", { class: "actions" },
    action(status, "Retry" + suffix, about, () => change("retry", consumer, which).then(toast, (error) => toast(error.message))),
    action(status, "Drop" + suffix, about, () =>
      ask({ title: `Drop${suffix} ${about}?`, text: `${printable(consumer)} will never handle what is dropped. The feed keeps the events.`, verb: "Drop", apply: () => change("drop", consumer, which) })));

  function list(consumer, page) {
    if (!page) return null;
    if (page instanceof Error) return failed(page);
    // The ids of another feed's events mean nothing here.
    const remote = status.sinks.some((s) => s.id === consumer && s.remote);
    const entity = (e) => [printable(e.entity_type), " ", mono(e.entity_id)];
    return [
      table(page.dead_letters, (l) => l.event.id + l.event.time,
        ["Id", (l) => String(l.event.id), "number"],
        ["Entity", (l) => (remote ? entity(l.event) : entityLink(l.event, entity(l.event)))],
        ["Event", (l) => eventType(l.event.event_type)],
        ["Error", (l) => [message(l.error), h("small", null, plural(l.attempts, "attempt"), ", the last ", ago(l.failed_at, status))]],
        ["", (l) => (l.retry ? pill("waiting", "retry is waiting") : buttons(consumer, "", `event ${l.event.id}`, { id: l.event.id })), "number"]),
      h("div", { class: "foot" }, query.after && [h("a", { href: link("dead-letters", { consumer }) }, "First page"), " "],
        page.next && h("a", { href: link("dead-letters", { consumer, after: page.next }) }, "Next page")),
    ];
  }

  const draw = () => signal.aborted || show(main,
    heading("Dead letters", "Events that a consumer gave up on and passed over. A retried one arrives after later events of its entity."),
    wanted().map(({ consumer, count }) => h("div", { "data-key": consumer },
      card(`${printable(consumer)}: ${plural(count, "dead letter")}`, buttons(consumer, " all", `of ${consumer}`, { all: true }), list(consumer, pages.get(consumer))))),
    wanted().length === 0 && h("div", { class: "card" }, !status.waiting ? limited()
      : empty("No dead letters", "A sink with dead_letters: true sets an event aside here when it keeps failing. For a consumer with a database of its own:", "outfeed dead-letters list --db URL")));

  repeat(2000, signal, load);
  return (latest) => ((status = latest), draw());
}
