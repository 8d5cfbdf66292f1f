import { post } from "./api.js";
import { h, show } from "./dom.js";
import { age, backlog, printable } from "./format.js";
import { action, ago, ask, card, copyPhase, empty, heading, lastError, mono, none, pill, table } from "./parts.js";

export const consumerKey = (c) => JSON.stringify([c.connection, c.owner, c.name]);

function reads(c) {
  const lists = [["", c.types], ["events ", c.event_types], ["changed ", c.changed], ["tenants ", c.tenants], ["entities ", c.entities]].filter(([, list]) => list);
  const words = lists.map(([label, list]) => label + list.slice(0, 4).join(", ") + (list.length > 4 ? ` and ${list.length - 4} more` : ""));
  return printable(words.join("; ") || "everything");
}

const state = ["State", (c) => pill(c.state)];
const lag = ["Lag in events", (c) => backlog(c.lag), "number"];
const delay = ["Oldest waits", (c) => (c.lag.events ? age(c.lag.seconds) : none()), "number"];

const forget = (c) => () =>
  ask({
    title: `Forget ${c.name}?`,
    text: "It leaves this list and raises no more alerts. Its checkpoint stays, and it is listed again if it comes back.",
    verb: "Forget",
    apply: async () => (await post("consumers/forget", { name: c.name, owner: c.owner }), `Forgot ${c.name}`),
  });

export function consumerTable(status, named, short) {
  if (named.length === 0) return empty("No consumer has reported yet", "One that uses consumer.Run, and every sink, is listed here under its name.");
  const about = (c) => [
    reads(c), c.owner && `token ${printable(c.owner)}`, c.copies > 1 && `${c.copies} copies`,
    c.slowest_shard && `${c.slowest_shard.count} shards, the slowest is ${c.slowest_shard.index}`,
    c.pending_erasure && `has yet to pass an erasure at ${c.pending_erasure}`,
  ].filter(Boolean).join(" · ");
  const columns = [
    ["Consumer", (c) => [h("b", null, printable(c.name)), !short && h("small", null, about(c))]],
    ["State", (c) => [pill(c.state), copyPhase(c, status)]], ["Checkpoint", (c) => String(c.checkpoint), "number"], lag, delay,
    ["Seen", (c) => (c.copies ? "now" : ago(c.seen, status))],
  ];
  const more = [
    ["Last error", (c) => lastError(c, status, c.attempts > 0)],
    ["", (c) => c.copies === 0 && action(status, "Forget", c.name, forget(c)), "number"],
  ];
  return table(named, consumerKey, ...columns, ...(short ? [] : more));
}

function connectionTable(connections) {
  if (connections.length === 0) return empty("None is open", "Clients of subscribeEvents have no name, so they are listed by address while they are connected.");
  return table(connections, () => null,
    ["Address", (c) => [mono(c.name), h("small", null, reads(c))]], ["Token", (c) => mono(c.owner)], state,
    ["Last id sent", (c) => (c.last_sent ? String(c.last_sent) : none()), "number"], lag, delay);
}

export const consumers = (main) => (status) =>
  show(main,
    heading("Consumers", "Lag counts only the events that a consumer has asked for."),
    card("Named consumers", null, consumerTable(status, status.consumers.filter((c) => !c.connection))),
    card("Plain connections", null, connectionTable(status.consumers.filter((c) => c.connection))));
