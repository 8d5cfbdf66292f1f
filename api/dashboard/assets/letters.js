import { get, repeat } from "./api.js";
import { atOnce, change } from "./changes.js";
import { limited } from "./connectors.js";
import { h, show } from "./dom.js";
import { plural, printable } from "./format.js";
import { action, ago, ask, card, empty, entityLink, eventType, failed, heading, link, message, mono, pill, plain, table } from "./parts.js";

const words = { NO_SUCH_DEAD_LETTER: "That dead letter is gone: it has been handled or dropped." };

/** @param {number} n */
const lettersOf = (n) => plural(n, "dead letter");

/** @type {Page} */
export const letters = (main, query, signal, status) => {
  /** @type {Map<string, LetterPage | Error>} */
  const pages = new Map();
  const wanted = () => status.dead_letters.filter((l) => !query.consumer || l.consumer === query.consumer);

  async function load() {
    await Promise.all(wanted().map(async ({ consumer }) =>
      pages.set(consumer, await get("dead-letters", { consumer, after: query.after }, signal).catch((error) => error))));
    draw();
  }

  /** @type {(verb: string, parameters: Params) => Promise<number>} */
  async function changeLetters(verb, parameters) {
    const answer = await change("dead-letters/" + verb, parameters, words).finally(load);
    return answer.dead_letters ?? 0;
  }

  /** @type {(consumer: string, which: {id: number} | {all: true}) => () => void} */
  const retry = (consumer, which) =>
    atOnce(async () => `${consumer} will try ${lettersOf(await changeLetters("retry", { consumer, ...which }))} again`);

  /** @type {(consumer: string, id: number) => () => void} */
  const dropOne = (consumer, id) => () =>
    ask({
      title: `Drop the dead letter of event ${id}?`,
      text: `${printable(consumer)} will never handle it. The feed keeps the event.`,
      verb: "Drop",
      apply: async () => `Dropped ${lettersOf(await changeLetters("drop", { consumer, id }))}`,
    });

  /** @type {(consumer: string, seen: LetterPage) => () => void} */
  const dropAll = (consumer, { count, latest }) => () =>
    ask({
      title: `Drop ${lettersOf(count)} of ${consumer}?`,
      text: `${printable(consumer)} will never handle what is dropped. The feed keeps the events. A letter that comes from now on stays.`,
      verb: "Drop",
      async apply() {
        const dropped = await changeLetters("drop", { consumer, all: true, count, latest });
        return dropped === count ? `Dropped ${lettersOf(count)}` : `Dropped ${dropped} of ${lettersOf(count)}, since the list has changed`;
      },
    });

  /**
   * holdUp says why marked letters are not being tried, if the status tells.
   * @param {string} consumer
   */
  function holdUp(consumer) {
    const who = status.sinks.find((s) => s.id === consumer) ?? status.consumers.find((c) => c.name === consumer);
    if (!who || !["retrying", "stuck", "stopped", "disconnected", "down"].includes(who.state)) return null;
    return h("div", { class: "foot" }, message(`Retries wait while ${consumer} is ${who.state}` + (who.last_error ? `. Its last error: ${who.last_error}` : ".")));
  }

  /** @type {(consumer: string, list: DeadLetter[]) => Node} */
  function letterTable(consumer, list) {
    // The ids of another feed's events mean nothing here.
    const remote = status.sinks.some((s) => s.id === consumer && s.remote);
    /** @param {FeedEvent} e */
    const entity = (e) => [plain(e.entity_type), " ", mono(e.entity_id)];
    return table(list, (l) => l.event.id + l.event.time,
      ["Id", (l) => String(l.event.id), "number"],
      ["Entity", (l) => (remote ? entity(l.event) : entityLink(l.event, entity(l.event)))],
      ["Event", (l) => eventType(l.event.event_type)],
      ["Error", (l) => [message(l.error), h("small", null, plural(l.attempts, "attempt"), ", the last ", ago(l.failed_at, status))]],
      ["", ({ event: { id }, retry: marked }) => h("div", { class: "actions" },
        marked ? pill("waiting", "retry is waiting") : action(status, "Retry", `event ${id}`, retry(consumer, { id })),
        action(status, "Drop", `event ${id}`, dropOne(consumer, id))), "number"]);
  }

  /** @type {(consumer: string, count: number) => Node} */
  function consumerCard(consumer, count) {
    const page = pages.get(consumer);
    /** @param {number} n */
    const title = (n) => `${printable(consumer)}: ${lettersOf(n)}`;
    if (!page || page instanceof Error) return card(title(count), null, page && failed(page));
    return card(title(page.count),
      page.count > 0 && h("div", { class: "actions" },
        action(status, "Retry all", `of ${consumer}`, retry(consumer, { all: true })),
        action(status, "Drop all", `of ${consumer}`, dropAll(consumer, page))),
      page.dead_letters.some((l) => l.retry) && holdUp(consumer),
      page.dead_letters.length > 0
        ? letterTable(consumer, page.dead_letters)
        : page.count > 0 && empty(`None after id ${printable(query.after ?? "0")}`, "They are on earlier pages."),
      h("div", { class: "foot" },
        query.after && [h("a", { href: link("dead-letters", { consumer }) }, "First page"), " "],
        page.next && h("a", { href: link("dead-letters", { consumer, after: page.next }) }, "Next page")));
  }

  function nothing() {
    if (!status.waiting) return limited();
    if (query.consumer) return empty(`None of ${printable(query.consumer)}`, "This page shows only that consumer's dead letters.");
    return empty("No dead letters",
      "A sink with dead_letters: true sets an event aside here when it keeps failing. For a consumer with a database of its own:",
      "outfeed dead-letters list --db URL");
  }

  function others() {
    const n = status.dead_letters.reduce((sum, l) => (l.consumer === query.consumer ? sum : sum + l.count), 0);
    return h("div", { "data-key": "others" }, `Other consumers have ${lettersOf(n)}. `, h("a", { href: link("dead-letters") }, "Show all"));
  }

  const draw = () => signal.aborted || show(main,
    heading("Dead letters", "Events that a consumer gave up on and passed over. A retried one arrives after later events of its entity."),
    wanted().map(({ consumer, count }) => h("div", { "data-key": "of " + consumer }, consumerCard(consumer, count))),
    wanted().length === 0 && h("div", { class: "card" }, nothing()),
    query.consumer && status.waiting && others());

  repeat(2000, signal, load);
  return (latest) => {
    status = latest;
    draw();
  };
};
