// What the feed publishes of its database, and the mirrors that copy it.

import { get, repeat } from "./api.js";
import { change } from "./changes.js";
import { connectorError } from "./connectors.js";
import { consumerName, reads } from "./consumers.js";
import { h, show } from "./dom.js";
import { backlog, plural, printable } from "./format.js";
import { action, ago, ask, card, empty, failed, heading, lastError, link, message, mono, none, pill, plain, table } from "./parts.js";

/** @typedef {{table: Table, type: TrackedType}} Published */
/** @typedef {{name: string, sink?: Connector, consumer?: Consumer}} Mirror */

/** @param {string[] | undefined} list */
const names = (list) => (list ? h("span", null, list.map((name, i) => [i > 0 && ", ", mono(name)])) : none());

/** @type {(t: Table) => Node[]} */
const warnings = (t) => (t.warnings ?? []).map((text) => message(`It ${text}`));

/** @param {TrackedType} type */
const terms = (type) => [
  `keyed by ${type.key.join(", ")}`,
  type.tenant && `tenant from ${type.tenant}`,
  type.soft_delete && `deleted by ${type.soft_delete}`,
  type.where && `only rows where ${type.where}`,
  type.changes && "with changes",
  type.history && "with history",
].filter(Boolean).join(" · ");

/** @param {Published} row */
function capture({ table, type }) {
  if (type.problem) return [pill("broken", "may miss changes"), message(type.problem), warnings(table)];
  const notes = [type.disagreement && message(type.disagreement), ...warnings(table)].filter(Boolean);
  return [notes.length > 0 ? pill("warning", "needs a look") : pill("ok"), notes];
}

/** @param {TrackedType} type */
const backfillState = (type) => [
  pill(type.backfill === "running" ? "active" : type.backfill, type.backfill),
  type.backfill === "off" && h("small", null, "older rows may have no event"),
  type.backfill_rows && h("small", null, plural(type.backfill_rows, "row")),
];

/** @type {(row: Published, reload: () => void) => () => void} */
const backfill = ({ table, type }, reload) => () =>
  ask({
    title: `Backfill ${type.name}?`,
    text: `Every consumer of this type gets a snapshot event for each row of ${printable(table.name)}, and a deleted event for each row ` +
      "that vanished without one. Mirrors copy the table again. Writes go on meanwhile.",
    verb: "Start the backfill",
    async apply() {
      await change("tables/backfill", { type: type.name }, { NOT_TRACKED: `${table.name} is no longer published as ${type.name}.` });
      reload();
      return `Started the backfill of ${type.name}`;
    },
  });

/** @type {(answer: Tables, status: Status, reload: () => void) => Node} */
function publishedCard(answer, status, reload) {
  const rows = answer.tables.flatMap((table) => table.types.map((type) => ({ table, type })));
  if (rows.length === 0) {
    return card("Published", null, status.waiting
      ? empty("No table is published", "Track one:", "outfeed serve --track TABLE")
      : empty("None for this token", "None of the types that it may see is that of a table."));
  }
  /** @type {Column<Published>[]} */
  const columns = [
    ["Table", ({ table, type }) => [
      h("b", null, plain(table.name)),
      h("small", null, "as ", h("a", { href: link("events", { type: type.name }) }, plain(type.name)), type.pattern && `, by the pattern ${printable(type.pattern)}`),
    ]],
    ["Published columns", ({ type }) => [names(type.columns), h("small", null, printable(terms(type)))]],
  ];
  if (answer.complete) columns.push(["Private columns", ({ table }) => names(table.private)]);
  columns.push(["Capture", capture], ["Backfill", ({ type }) => backfillState(type)]);
  if (answer.may_backfill) {
    columns.push(["", (row) => row.type.backfill !== "running" && action(status, "Backfill", row.type.name, backfill(row, reload)), "number"]);
  }
  return card("Published", h("small", null, plural(rows.length, "type")), table(rows, (row) => row.type.name, ...columns));
}

/** @type {(answer: Tables, status: Status) => Node | false} */
function skippedCard(answer, status) {
  const skipped = answer.tables.filter((t) => t.types.length === 0 && t.warnings);
  const ofPatterns = (status.pattern_warnings ?? []).filter((w) => !w.table);
  return skipped.length + ofPatterns.length > 0 && h("div", { "data-key": "skipped" }, card("Skipped by a pattern", null,
    ofPatterns.map((w) => h("div", { class: "foot" }, message(`The pattern ${w.pattern} ${w.message}`))),
    skipped.length > 0 && table(skipped, (t) => t.name, ["Table", (t) => h("b", null, plain(t.name))], ["Why", warnings])));
}

/** @param {Tables} answer */
function privateCard(answer) {
  if (!answer.complete) return card("Private", null, empty("Not for this token", "Private tables and columns are named only to an admin of the whole feed."));
  const kept = answer.tables.filter((t) => t.types.length === 0 && !t.warnings);
  if (kept.length === 0) return card("Private", null, empty("No other table", "The database has only those above."));
  return card("Private", h("small", null, plural(kept.length, "table")),
    table(kept, (t) => t.name, ["Table", (t) => h("b", null, plain(t.name))], ["Columns", (t) => names(t.private)]));
}

/**
 * mirrorsOf lists a sink of this feed once, though it is a consumer too.
 * @type {(status: Status) => Mirror[]}
 */
function mirrorsOf(status) {
  const named = status.consumers.filter((c) => !c.connection);
  const sinks = status.sinks.filter((sink) => sink.copy || sink.kind === "mirror").map((sink) => (
    { name: sink.id, sink, consumer: named.find((c) => !sink.remote && !c.owner && c.name === sink.id) }));
  const others = named.filter((c) => c.copy && !sinks.some((m) => m.consumer === c));
  return [...sinks, ...others.map((consumer) => ({ name: consumerName(consumer, status), consumer }))];
}

/** @type {Record<string, string>} */
const phaseTones = { filling: "active", "catching up": "behind", consistent: "ok" };

/** @param {Status} status */
function mirrorTable(status) {
  const mirrors = mirrorsOf(status);
  if (mirrors.length === 0) return empty("No mirror has reported", "One copies published tables to another database:", "outfeed mirror --db URL");
  /** @param {Mirror} m */
  const copyOf = (m) => m.sink?.copy ?? m.consumer?.copy;
  return table(mirrors, (m) => JSON.stringify([Boolean(m.sink), m.name]),
    ["Mirror", (m) => [
      h("b", null, plain(m.name)),
      h("small", null, m.sink?.remote ? "copies another feed" : m.consumer && "copies " + reads(m.consumer)),
    ]],
    ["State", (m) => pill(m.sink?.state ?? m.consumer?.state ?? "unknown")],
    ["Copy", (m) => {
      const copy = copyOf(m);
      return copy ? [pill(phaseTones[copy.phase], copy.phase), copy.as_of && h("small", null, "as of ", ago(copy.as_of, status))] : none();
    }],
    ["Lag in events", (m) => (m.consumer ? backlog(m.consumer.lag) : none()), "number"],
    ["Last error", (m) => (m.sink ? connectorError(m.sink, status) : m.consumer && lastError(m.consumer, status, Boolean(m.consumer.attempts)))]);
}

/** @type {Page} */
export const tables = (main, _, signal, status) => {
  /** @type {Tables | Error | undefined} */
  let answer;

  async function load() {
    answer = await get("tables", {}, signal).catch((error) => error);
    draw();
  }

  function draw() {
    if (signal.aborted) return;
    const known = answer instanceof Error ? undefined : answer;
    show(main,
      heading("Tables", "What this feed publishes of its database, what stays private, and who copies it."),
      answer instanceof Error && h("div", { class: "card" }, failed(answer)),
      known && [h("div", { "data-key": "published" }, publishedCard(known, status, load)), skippedCard(known, status)],
      answer && h("div", { "data-key": "mirrors" }, card("Mirrors", null, mirrorTable(status))),
      known && h("div", { "data-key": "private" }, privateCard(known)));
  }

  repeat(3000, signal, load);
  return (latest) => {
    status = latest;
    draw();
  };
};
