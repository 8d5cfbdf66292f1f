import { post } from "./api.js";
import { h, show } from "./dom.js";
import { plural, printable } from "./format.js";
import { action, ago, ask, card, copyPhase, empty, field, heading, lastError, link, message, pill, table, timeField, toast } from "./parts.js";

const idField = (label, name) => field(label, { name, type: "number", min: 0 });
const start = () => [idField("After this id (0 is the oldest event kept)", "after"), timeField("Or since this time", "since")];

const replay = (sink) => () =>
  ask({
    title: `Replay to ${sink.id}`,
    text: "The sink gets these events again, beside the live ones. Its checkpoint does not move.",
    fields: [start(), idField("Up to this id (empty for the head)", "until")],
    verb: "Replay",
    apply: async (range) => (await post("sinks/replay", { sink: sink.id, ...range }), `Replaying to ${sink.id}`),
  });

const rewind = (sink) => () =>
  ask({
    title: `Rewind ${sink.id}`,
    text: `Its checkpoint moves from id ${sink.checkpoint ?? 0}, and it gets everything from there on again, in order.`,
    fields: [start(), h("label", { class: "check" }, h("input", { type: "checkbox", name: "skip", value: "true" }), "Allow a move forwards, which skips events")],
    verb: "Rewind",
    apply: async (to) => `${sink.id} continues after id ${(await post("sinks/rewind", { sink: sink.id, ...to })).checkpoint}`,
  });

const cancel = (sink) => () =>
  post("sinks/cancel-replay", { sink: sink.id }).then(() => toast("Cancelled the replay"), (error) => toast(error.message));

const replayProgress = (r) => r && [
  h("small", null, `Replay of ${r.after + 1} to ${r.until || "the head"}: ${r.state}`),
  r.state === "running" && h("progress", { "aria-label": "Replay", max: r.total, value: r.total ? r.done : null }),
  r.error && message(r.error),
];

export const limited = () => empty("Not for this token", "Sources, sinks and dead letters need a token that is not limited to some types or tenants.");

export const connectors = (main) => (status) => {
  const name = (title) => [title, (c) => [h("b", null, printable(c.id)), h("small", null, c.kind + (c.remote ? " · reads another feed" : ""))]];
  const state = ["State", (c) => [pill(c.state), c.since && h("small", null, "since ", ago(c.since, status)), copyPhase(c, status)]];
  const error = ["Last error", (c) => lastError(c, status, !["running", "standby", "finished"].includes(c.state))];
  const sinks = table(status.sinks, (c) => c.id, name("Sink"), state,
    ["Checkpoint", (c) => [
      `${c.checkpoint ?? 0} of ${c.remote ? (c.head ?? 0) : status.head}`,
      c.dead_letters > 0 && h("small", null, h("a", { href: link("dead-letters", { consumer: c.id }) }, plural(c.dead_letters, "dead letter"))),
      replayProgress(c.replay),
    ]],
    error,
    ["", (c) => h("div", { class: "actions" },
      c.replay?.state === "running" ? action(status, "Cancel replay", "to " + c.id, cancel(c)) : action(status, "Replay", "to " + c.id, replay(c)),
      action(status, "Rewind", c.id, rewind(c)))]);
  show(main,
    heading("Sources and sinks", "Sources bring events in. Sinks deliver them elsewhere."),
    status.waiting ? [
      card("Sinks", null, status.sinks.length ? sinks : empty("No sinks", "Add one to the server's configuration, under the key", "sinks:")),
      card("Sources", null, status.sources.length
        ? table(status.sources, (c) => c.id, name("Source"), state, error)
        : empty("No sources", "Add one to the server's configuration, under the key", "sources:")),
    ] : h("div", { class: "card" }, limited()));
};
