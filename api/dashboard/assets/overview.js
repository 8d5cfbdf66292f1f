import { get, Problem, repeat } from "./api.js";
import { bars, colours, lines } from "./chart.js";
import { consumerKey, consumerName, consumerTable } from "./consumers.js";
import { h, show } from "./dom.js";
import { age, backlog, brief, count, plural, printable, sum } from "./format.js";
import { card, empty, failed, link, message, mono, none, pill, plain, table } from "./parts.js";

/** @type {Record<string, number>} */
const periodMinutes = { "1m": 1, "5m": 5, "1h": 60, "24h": 1440 };
let period = "5m";

// The feed keeps no history of lag, so the chart has what this tab has seen.
const lagSpan = 600e3;
/** @type {Map<string, number[][]>} */
let lagHistory = new Map();

/** @param {Status} status */
export function recordLag(status) {
  const now = Date.parse(status.time);
  lagHistory = new Map(status.consumers.map((c) => {
    const kept = (lagHistory.get(consumerKey(c)) ?? []).filter(([time]) => time > now - lagSpan);
    return [consumerKey(c), [...kept, [now, c.lag.events]]];
  }));
}

/** @type {Page} */
export const overview = (main, _, signal, status) => {
  /** @type {Rates | Problem | null} */
  let answer = null;

  async function load() {
    const asked = period;
    const latest = await get("rates", { minutes: periodMinutes[asked] }, signal).catch(Problem.of);
    if (asked === period) answer = latest;
    draw();
  }

  /** @param {string} chosen */
  function choose(chosen) {
    period = chosen;
    answer = null;
    draw();
    load();
  }

  function draw() {
    if (signal.aborted) return;
    const rates = answer instanceof Problem ? null : answer;
    const periods = Object.keys(periodMinutes).map((label) => h("button", { "aria-pressed": String(label === period), onclick: () => choose(label) }, label));
    show(main,
      tiles(status, rates),
      status.alerts.length > 0 && alerts(status),
      h("div", { class: "columns charts", "data-key": "charts" },
        card("Events per second", h("div", { class: "actions periods" }, periods), rates ? rateChart(rates) : answer && failed(answer)),
        card("Consumer lag", h("small", null, "in events, since this tab was opened"), lagChart(status))),
      card("Consumers", h("a", { href: link("consumers") }, "Details"), consumerTable(status, status.consumers.filter((c) => !c.connection), true)),
      card("Types", null, types(status)));
  }

  repeat(2000, signal, load);
  return (latest) => {
    status = latest;
    draw();
  };
};

/** @param {Status} status @param {Rates | null} rates */
function tiles(status, rates) {
  /** @param {string} label @param {string} value @param {string} note */
  const tile = (label, value, note) =>
    h("div", { class: "card" }, h("small", null, label), h("strong", { class: value.length > 9 && "long" }, value), h("small", null, note));
  const named = status.consumers.filter((c) => !c.connection);
  const well = named.filter((c) => ["idle", "active"].includes(c.state)).length;
  return h("div", { class: "tiles" },
    tile("Head", String(status.head), "the latest id"),
    tile("Events", rates ? total(rates, Object.values(rates.events).flat()) : "–", "in the last " + period),
    status.waiting && tile("Waiting for an id", backlog(status.waiting), status.waiting.events ? `the oldest for ${age(status.waiting.seconds)}` : "all are numbered"),
    tile("Consumers keeping up", `${well} of ${named.length}`, "and " + plural(status.consumers.length - named.length, "plain connection")),
    status.waiting && tile("Dead letters", count(sum(status.dead_letters.map((l) => l.count))), "waiting for a retry or a drop"));
}

/** @param {Rates} rates @param {number[]} counts */
const total = (rates, counts) => (rates.estimated ? "≈ " : "") + brief(sum(counts));

/** @type {Record<string, string | undefined>} */
const alertPages = { type: "tables", pattern: "tables", table: "tables", consumer: "consumers", source: "connectors", sink: "connectors", dead_letters: "dead-letters" };

/** @param {Status} status */
function alerts(status) {
  /** @param {Alert} a */
  function subject(a) {
    const page = alertPages[a.kind];
    return page ? h("a", { href: link(page) }, plain(a.name)) : h("b", null, plain(a.name));
  }
  return h("div", { "data-key": "alerts" }, card("Needs attention", null, h("ul", { class: "alerts" },
    status.alerts.map((a) => h("li", null, pill(a.severity), h("span", { class: "message" }, subject(a), " ", printable(a.message)))))));
}

/** @param {Rates} rates */
function rateChart(rates) {
  const all = Object.entries(rates.events).sort(([, a], [, b]) => sum(b) - sum(a));
  if (all.length === 0 && rates.estimated) return empty("None of your events is in the sample", "The feed is too busy for them to be counted. A shorter period may find them.");
  if (all.length === 0) return empty("No events in this period", "Choose a longer one, or append an event.");
  const others = all.length > colours ? all.splice(colours - 1) : [];
  all.sort(([a], [b]) => a.localeCompare(b)); // so that colours stay put
  if (others.length > 0) all.push([`${others.length} others`, others[0][1].map((_, i) => sum(others.map(([, counts]) => counts[i])))]);
  const start = Date.parse(rates.start);
  const elapsed = (Date.parse(rates.end) - start) / 1000;
  /** @param {number} i */
  const seconds = (i) => Math.max(1, Math.min(rates.step_seconds, elapsed - i * rates.step_seconds));
  const series = all.map(([name, counts]) => ({
    name,
    note: `${total(rates, counts)} ${sum(counts) === 1 ? "event" : "events"} in ${period}`,
    values: counts.map((n, i) => n / seconds(i)),
  }));
  return bars("Events per second by type", start, rates.step_seconds * 1000, series);
}

/** @param {Status} status */
function lagChart(status) {
  const worst = status.consumers
    .filter((c) => !c.connection || c.lag.events > 0)
    .sort((a, b) => b.lag.events - a.lag.events)
    .slice(0, colours)
    .sort((a, b) => a.name.localeCompare(b.name) || a.owner.localeCompare(b.owner));
  if (worst.length === 0) return empty("Nobody is behind", "A line appears here for each consumer that reports.");
  const series = worst.map((c) => ({
    name: consumerName(c, status),
    note: backlog(c.lag) + " behind",
    points: lagHistory.get(consumerKey(c)) ?? [],
  }));
  const now = Date.parse(status.time);
  return lines("Lag of the consumers that are furthest behind", Math.min(now - 4e3, ...series.map((s) => s.points[0][0])), now, series);
}

/** @param {Status} status */
function types(status) {
  if (status.types.length === 0) return empty("The feed is empty", "Append an event, or track a table:", "outfeed serve --track TABLE");
  return table(status.types, (t) => t.name,
    ["Type", (t) => h("a", { href: link("events", { type: t.name }) }, plain(t.name))],
    ["Tracked table", (t) => mono(t.table)],
    ["Triggers", (t) => (t.problem ? [pill("broken"), message(t.problem)] : t.table ? pill("ok") : none())],
    ["Backfill", (t) => (t.backfill ? t.backfill + (t.backfill_rows ? ", " + plural(t.backfill_rows, "row") : "") : none())],
    ["Floor", (t) => (t.floor ? String(t.floor) : none()), "number"]);
}
