import { atOnce, change } from "./changes.js";
import { h, show } from "./dom.js";
import { count, plural } from "./format.js";
import { action, ago, ask, card, copyPhase, empty, field, heading, lastError, link, message, pill, plain, table, timeField } from "./parts.js";

/** @type {(label: string, name: string) => HTMLElement} */
const idField = (label, name) => field(label, { name, inputmode: "numeric", pattern: "[0-9]{1,16}", title: "An event's id is a whole number" });

const startFields = () => [idField("After this id (0 is the oldest event kept)", "after"), timeField("Or since this time", "since")];

/** @param {Record<string, string>} range a dialog's fields */
function checkRange({ after, since, until }) {
  if (!after && !since) throw new Error("Say where to begin: after an id, or since a time.");
  if (after && since) throw new Error("Begin after an id or since a time, and leave the other empty.");
  if (until && Number(until) <= Number(after ?? 0)) throw new Error(`The last id must be above ${after ?? 0}.`);
}

/** @type {(head: number | undefined) => Record<string, string>} */
const startWords = (head) => ({
  ID_BEYOND_HEAD: "That id is beyond the head" + (head ? `, which was ${head} a moment ago.` : "."),
  POSITION_EXPIRED: "Retention has removed events after that point. Begin later, or after id 0, which is the oldest event kept.",
  CURSOR_REWOUND: "That id is not in this feed's history: it was skipped, or lost in a restore. Begin at a time instead.",
});

/** @type {(sink: Connector, status: Status) => number | undefined} */
const headOf = (sink, status) => (sink.remote ? sink.head : status.head);

/** @type {(sink: Connector, status: Status) => () => void} */
const replay = (sink, status) => () =>
  ask({
    title: `Replay to ${sink.id}`,
    text: "The sink gets these events again, beside the live ones. Its checkpoint does not move.",
    fields: [startFields(), idField("Up to this id (empty for the head)", "until")],
    verb: "Replay",
    async apply(range) {
      checkRange(range);
      await change("sinks/replay", { sink: sink.id, ...range }, startWords(headOf(sink, status)));
      return `Replaying to ${sink.id}`;
    },
  });

const allowSkip = "Allow a move forwards";

/** @type {(sink: Connector, status: Status) => () => void} */
const rewind = (sink, status) => () =>
  ask({
    title: `Rewind ${sink.id}`,
    text: `Its checkpoint is at id ${sink.checkpoint ?? 0}. It moves to where you say, and the sink gets everything from there on, in order.`,
    fields: [startFields(), h("label", { class: "check" }, h("input", { type: "checkbox", name: "skip", value: "true" }), allowSkip + ", which skips events")],
    verb: "Rewind",
    async apply(to) {
      checkRange(to);
      const { checkpoint } = await change("sinks/rewind", { sink: sink.id, ...to }, {
        ...startWords(headOf(sink, status)),
        WOULD_SKIP: `That is ahead of the checkpoint, so ${sink.id} would never get the events in between. If you mean that, tick “${allowSkip}”.`,
      });
      return `${sink.id} continues after id ${checkpoint}`;
    },
  });

/** @param {Connector} sink */
const cancel = (sink) =>
  atOnce(async () => {
    await change("sinks/cancel-replay", { sink: sink.id }, { NO_REPLAY: "The replay has ended already." });
    return "Cancelled the replay";
  });

/** @param {Replay} r */
function outcome(r) {
  if (r.state !== "finished") return pill(r.state);
  if (r.rejected > 0) return pill("warning", "partly rejected");
  return r.delivered > 0 ? pill("finished") : pill("off", "found no events");
}

/** @param {Replay} r */
const place = (r) => (r.position > r.after ? `at id ${r.position}` : "not past its start");

/** @type {(sink: Connector, r: Replay, status: Status) => Node} */
const replayRow = (sink, r, status) => h("div", null,
  outcome(r),
  r.state === "running" && h("div", null, h("progress", { "aria-label": `Replay to ${sink.id}`, max: r.total || 1, value: r.total ? r.done : null })),
  h("small", null, `${count(r.delivered)} delivered, `,
    r.rejected > 0 ? h("a", { href: link("dead-letters", { consumer: sink.id }) }, `${count(r.rejected)} rejected`) : "0 rejected"),
  h("small", null, `after id ${r.after}, up to ${r.until || "the head"}; ${place(r)}`),
  h("small", null, "began ", ago(r.began, status)),
  r.error && message(r.error, r.state !== "cancelled"));

export const limited = () => empty("Not for this token", "Sources, sinks and dead letters need a token that is not limited to some types or tenants.");

/** @type {(c: Connector, status: Status) => Content} */
export const connectorError = (c, status) => [
  c.warning && message(c.warning),
  (c.last_error || !c.warning) && lastError(c, status, !["running", "standby", "finished"].includes(c.state)),
];

/** @type {(title: string, status: Status) => Column<Connector>[]} */
const identity = (title, status) => [
  [title, (c) => [h("b", null, plain(c.id)), h("small", null, c.kind + (c.remote ? " · reads another feed" : ""))]],
  ["State", (c) => [pill(c.state), c.since && h("small", null, "since ", ago(c.since, status)), copyPhase(c, status)]],
];

/** @param {Status} status */
function sinkTable(status) {
  if (status.sinks.length === 0) return empty("No sinks", "Add one to the server's configuration, under the key", "sinks:");
  /** @type {Column<Connector>[]} */
  const columns = [
    ...identity("Sink", status),
    ["Checkpoint", (c) => [
      `${c.checkpoint ?? 0} of ${headOf(c, status) ?? 0}`,
      c.dead_letters && h("small", null, h("a", { href: link("dead-letters", { consumer: c.id }) }, plural(c.dead_letters, "dead letter"))),
    ]],
  ];
  if (status.sinks.some((c) => c.replay)) columns.push(["Last replay", (c) => c.replay && replayRow(c, c.replay, status)]);
  columns.push(["Last error", (c) => connectorError(c, status)]);
  columns.push(["", (c) => h("div", { class: "actions" },
    c.replay?.state === "running" ? action(status, "Cancel replay", "to " + c.id, cancel(c)) : action(status, "Replay", "to " + c.id, replay(c, status)),
    action(status, "Rewind", c.id, rewind(c, status)))]);
  return table(status.sinks, (c) => c.id, ...columns);
}

/** @param {Status} status */
function sourceTable(status) {
  if (status.sources.length === 0) return empty("No sources", "Add one to the server's configuration, under the key", "sources:");
  return table(status.sources, (c) => c.id, ...identity("Source", status), ["Last error", (c) => connectorError(c, status)]);
}

/** @type {Page} */
export const connectors = (main) => (status) =>
  show(main,
    heading("Sources and sinks", "Sources bring events in. Sinks deliver them elsewhere."),
    status.waiting ? [card("Sinks", null, sinkTable(status)), card("Sources", null, sourceTable(status))] : h("div", { class: "card" }, limited()));
