import { change } from "./changes.js";
import { h, show } from "./dom.js";
import { age, backlog, printable } from "./format.js";
import { action, ago, ask, card, copyPhase, empty, heading, lastError, mono, none, pill, plain, table } from "./parts.js";

/** @param {Consumer} c */
export const consumerKey = (c) => JSON.stringify([c.connection, c.owner, c.name]);

/** @param {Consumer} c */
const tokenOf = (c) => (c.owner ? `token ${c.owner}` : "no token");

/**
 * consumerName adds the token where another's consumer has the same name.
 * @type {(c: Consumer, status: Status) => string}
 */
export const consumerName = (c, status) =>
  status.consumers.some((other) => other.name === c.name && other.owner !== c.owner) ? `${c.name} (${tokenOf(c)})` : c.name;

/** @param {Consumer} c */
export function reads(c) {
  const lists = { "": c.types, "events ": c.event_types, "changed ": c.changed, "tenants ": c.tenants, "entities ": c.entities };
  const words = Object.entries(lists).flatMap(([label, list]) =>
    list ? label + list.slice(0, 4).join(", ") + (list.length > 4 ? ` and ${list.length - 4} more` : "") : []);
  return printable(words.join("; ") || "everything");
}

/** @type {Column<Consumer>[]} */
const lagColumns = [
  ["Lag in events", (c) => backlog(c.lag), "number"],
  ["Oldest waits", (c) => (c.lag.events ? age(c.lag.seconds) : none()), "number"],
];

/** @type {(c: Consumer, name: string) => () => void} */
const forget = (c, name) => () =>
  ask({
    title: `Forget ${name}?`,
    text: "It leaves this list and raises no more alerts. Its checkpoint stays, and it is listed again if it comes back.",
    verb: "Forget",
    async apply() {
      await change("consumers/forget", { name: c.name, owner: c.owner }, {
        CONSUMER_RUNNING: `${name} has come back, so it stays in the list.`,
        NO_SUCH_CONSUMER: `${name} has been forgotten already.`,
      });
      return `Forgot ${name}`;
    },
  });

/** @param {Consumer} c */
const about = (c) => [
  reads(c),
  c.owner && printable(tokenOf(c)),
  c.copies > 1 && `${c.copies} copies`,
  c.slowest_shard && `${c.slowest_shard.count} shards, the slowest is ${c.slowest_shard.index}`,
  c.pending_erasure && `has yet to pass an erasure at ${c.pending_erasure}`,
].filter(Boolean).join(" · ");

/** @type {(status: Status, named: Consumer[], short?: boolean) => Node} */
export function consumerTable(status, named, short) {
  if (named.length === 0) return empty("No consumer has reported yet", "One that uses consumer.Run, and every sink, is listed here under its name.");
  /** @type {Column<Consumer>[]} */
  const columns = [
    ["Consumer", (c) => (short ? h("b", null, plain(consumerName(c, status))) : [h("b", null, plain(c.name)), h("small", null, about(c))])],
    ["State", (c) => [pill(c.state), copyPhase(c, status)]],
    ["Checkpoint", (c) => String(c.checkpoint), "number"],
    ...lagColumns,
    ["Seen", (c) => (c.copies ? "now" : ago(c.seen, status))],
  ];
  if (!short) {
    columns.push(["Last error", (c) => lastError(c, status, Boolean(c.attempts))]);
    columns.push(["", (c) => c.copies === 0 && action(status, "Forget", consumerName(c, status), forget(c, consumerName(c, status))), "number"]);
  }
  return table(named, consumerKey, ...columns);
}

/** @param {Consumer[]} connections */
function connectionTable(connections) {
  if (connections.length === 0) return empty("None is open", "A client that follows the feed and sends no reports is listed by its address while it is connected.");
  return table(connections, () => null,
    ["Address", (c) => [mono(c.name), h("small", null, reads(c))]],
    ["Token", (c) => mono(c.owner)],
    ["State", (c) => pill(c.state)],
    ["Last id sent", (c) => (c.last_sent ? String(c.last_sent) : none()), "number"],
    ...lagColumns);
}

/** @type {Page} */
export const consumers = (main) => (status) =>
  show(main,
    heading("Consumers", "Lag counts only the events that a consumer has asked for."),
    card("Named consumers", null, consumerTable(status, status.consumers.filter((c) => !c.connection))),
    card("Plain connections", null, connectionTable(status.consumers.filter((c) => c.connection))));
