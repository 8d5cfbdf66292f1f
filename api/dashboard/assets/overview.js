import { get, repeat } from "./api.js";
import { bars, colours, lines } from "./chart.js";
import { consumerKey, consumerTable } from "./consumers.js";
import { h, show } from "./dom.js";
import { age, backlog, brief, count, plural, printable } from "./format.js";
import { card, empty, failed, link, message, mono, none, pill, table } from "./parts.js";

const periods = { "1m": 1, "5m": 5, "1h": 60, "24h": 1440 };
let minutes = 5;

// The feed keeps no history of lag, so the chart has what this tab has seen.
const lagSpan = 600e3;
let lagHistory = new Map();

export function recordLag(status) {
  const now = Date.parse(status.time);
  lagHistory = new Map(status.consumers.map((c) => {
    const kept = (lagHistory.get(consumerKey(c)) ?? []).filter(([time]) => time > now - lagSpan);
    return [consumerKey(c), [...kept, [now, c.lag.events]]];
  }));
}

export function overview(main, _, signal) {
  let status, rates, failure;
  const load = async () => {
    const asked = minutes;
    const [answer, error] = await get("rates", { minutes }, signal).then((r) => [r], (e) => [null, e]);
    if (asked === minutes) [rates, failure] = [answer, error];
    draw();
  };
  const choose = (chosen) => () => ((minutes = chosen), load());
  const draw = () => signal.aborted || !status || show(main,
    tiles(status, rates),
    status.alerts.length > 0 && alerts(status),
    h("div", { class: "columns", "data-key": "charts" },
      card("Events per second",
        h("div", { class: "actions periods" }, Object.entries(periods).map(([label, n]) => h("button", { "aria-pressed": String(n === minutes), onclick: choose(n) }, label))),
        failure ? failed(failure) : rates && rateChart(rates)),
      card("Consumer lag", h("small", null, "in events, since this tab was opened"), lagChart(status))),
    card("Consumers", h("a", { href: link("consumers") }, "Details"), consumerTable(status, status.consumers.filter((c) => !c.connection), true)),
    card("Types", null, types(status)));
  repeat(2000, signal, load);
  return (latest) => ((status = latest), draw());
}

function tiles(status, rates) {
  const tile = (label, value, note) => h("div", { class: "card" }, h("small", null, label), h("strong", null, value), h("small", null, note));
  const named = status.consumers.filter((c) => !c.connection);
  const well = named.filter((c) => ["idle", "active"].includes(c.state)).length;
  const total = rates && Object.values(rates.events).flat().reduce((a, b) => a + b, 0);
  return h("div", { class: "tiles" },
    tile("Head", String(status.head), "the latest id"),
    tile("Events", rates ? (rates.estimated ? "≈ " : "") + brief(total) : "–", "in the last " + Object.keys(periods).find((label) => periods[label] === minutes)),
    status.waiting && tile("Waiting for an id", backlog(status.waiting), status.waiting.events ? `the oldest for ${age(status.waiting.seconds)}` : "all are numbered"),
    tile("Consumers keeping up", `${well} of ${named.length}`, "and " + plural(status.consumers.length - named.length, "plain connection")),
    status.waiting && tile("Dead letters", count(status.dead_letters.reduce((sum, l) => sum + l.count, 0)), "waiting for a retry or a drop"));
}

const alertPages = { consumer: "consumers", source: "connectors", sink: "connectors", dead_letters: "dead-letters" };

function alerts(status) {
  const subject = (a) => (a.kind in alertPages ? h("a", { href: link(alertPages[a.kind]) }, printable(a.name)) : h("b", null, printable(a.name)));
  return h("div", { "data-key": "alerts" }, card("Needs attention", null, h("ul", { class: "alerts" },
    status.alerts.map((a) => h("li", null, pill(a.severity), h("span", { class: "message" }, subject(a), " ", printable(a.message)))))));
}

function rateChart(rates) {
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  let all = Object.entries(rates.events).sort(([, a], [, b]) => sum(b) - sum(a));
  if (all.length === 0) return empty("No events in this period", "Choose a longer one, or append an event.");
  const others = all.length > colours ? all.splice(colours - 1) : [];
  all.sort(([a], [b]) => a.localeCompare(b)); // so that colours stay put
  if (others.length > 0) all.push([`${others.length} others`, others[0][1].map((_, i) => sum(others.map(([, values]) => values[i])))]);
  const series = all.map(([name, values]) => ({ name, note: (rates.estimated ? "≈ " : "") + brief(sum(values)), values: values.map((n) => n / rates.step_seconds) }));
  return bars("Events per second by type", Date.parse(rates.start), rates.step_seconds * 1000, series);
}

function lagChart(status) {
  const worst = status.consumers.filter((c) => !c.connection || c.lag.events > 0).sort((a, b) => b.lag.events - a.lag.events).slice(0, colours).sort((a, b) => a.name.localeCompare(b.name));
  if (worst.length === 0) return empty("Nobody is behind", "A line appears here for each consumer that reports.");
  const series = worst.map((c) => ({ name: c.name, note: backlog(c.lag), points: lagHistory.get(consumerKey(c)) }));
  const now = Date.parse(status.time);
  return lines("Lag of the consumers that are furthest behind", Math.min(now - 4e3, ...series.map((s) => s.points[0][0])), now, series);
}

function types(status) {
  if (status.types.length === 0) return empty("The feed is empty", "Append an event, or track a table:", "outfeed serve --track TABLE");
  return table(status.types, (t) => t.name,
    ["Type", (t) => h("a", { href: link("events", { type: t.name }) }, printable(t.name))],
    ["Tracked table", (t) => mono(t.table)],
    ["Triggers", (t) => (t.problem ? [pill("broken"), message(t.problem)] : t.table ? pill("ok") : none())],
    ["Backfill", (t) => (t.backfill ? t.backfill + (t.backfill_rows ? ", " + plural(t.backfill_rows, "row") : "") : none())],
    ["Floor", (t) => (t.floor ? String(t.floor) : none()), "number"]);
}
