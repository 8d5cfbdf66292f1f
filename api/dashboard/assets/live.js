import { get, Problem, repeat, watched } from "./api.js";
import { h, show } from "./dom.js";
import { count, localTime, plural } from "./format.js";
import { card, empty, eventTable, failed, filters, heading, pill, unknownType } from "./parts.js";
import { visit } from "./visits.js";

const kept = 100;
const pageEvents = 1000;

// In milliseconds: the page stops saying "live" once an answer is overdue, and asks again once it is lost.
const overdue = 2500;
const lost = 7000;

/**
 * Why a cursor is refused.
 * @type {Record<string, string | undefined>}
 */
const breaks = {
  CURSOR_REWOUND: "The database was restored, and lost events that this page had reached.",
  CURSOR_FOREIGN: "This address now serves another database.",
  POSITION_EXPIRED: "Retention removed events before this page had read them.",
};

/**
 * @typedef {object} Tail
 * @property {FeedEvent[]} events newest first
 * @property {number} seen
 * @property {number} after is the id up to which events are from before the page was opened
 * @property {boolean} [skipped] says that there were more than seen
 * @property {string} [cursor]
 * @property {FeedEvent[]} [paused] is what the page shows meanwhile
 * @property {string} [notice]
 */

/** @type {WeakMap<object, Tail>} */
const tails = new WeakMap();

/**
 * latest reads the newest events, with a cursor to go on from.
 * @param {Query} query @param {AbortSignal} signal
 */
async function latest(query, signal) {
  const head = await get("events", { ...query, after: "head" }, signal);
  const { events } = await get("history", { ...query, before: head.position + 1, limit: kept }, signal);
  return { events, cursor: head.next };
}

/**
 * advance brings a tail to the head. One that is far behind jumps there, since it keeps only the newest events.
 * @param {Tail} tail @param {Query} query @param {AbortSignal} signal
 */
async function advance(tail, query, signal) {
  const start = tail.cursor ? { cursor: tail.cursor } : { after: "head" };
  const page = await get("events", { ...query, ...start, payloads: false, limit: pageEvents }, signal);
  const newest = page.more ? await latest(query, signal) : null;
  if (!tail.cursor) tail.after = page.position;
  tail.seen += page.events.length;
  tail.skipped ||= page.more;
  tail.events = newest?.events.filter((e) => e.id > tail.after) ?? [...page.events.toReversed(), ...tail.events].slice(0, kept);
  tail.cursor = newest?.cursor ?? page.next;
}

/**
 * follow is advance, and starts afresh if the feed no longer has the tail's history.
 * @param {Tail} tail @param {Query} query @param {AbortSignal} signal
 */
async function follow(tail, query, signal) {
  try {
    await advance(tail, query, signal);
  } catch (error) {
    const why = breaks[Problem.of(error).reason];
    if (!why) throw error;
    const { events, cursor } = await latest(query, signal);
    const notice = `${why} At ${localTime(Date.now())} the list started afresh, with the feed's latest events.`;
    Object.assign(tail, { events, cursor, notice, seen: events.length, after: 0, skipped: false, paused: tail.paused && events });
  }
}

/** @type {Page} */
export const live = (main, query, signal, status) => {
  const view = h("div");
  const tail = tails.get(visit()) ?? { events: [], seen: 0, after: 0 };
  tails.set(visit(), tail);
  let state = "connecting";
  /** @type {Problem | null} */
  let failure = null;

  function toggle() {
    tail.paused = tail.paused ? undefined : tail.events;
    draw();
  }

  function draw() {
    const shown = tail.paused ?? tail.events;
    const seen = tail.skipped ? `over ${count(tail.seen)} events` : plural(tail.seen, "event");
    const waiting = () => unknownType(query, status) ?? empty("Waiting for the next event", "It appears here once its transaction has committed.");
    show(view, card("Latest events",
      h("div", { class: "actions" },
        h("span", { class: "soft" }, seen + " so far"), pill(tail.paused ? "paused" : state),
        h("button", { onclick: toggle }, tail.paused ? "Resume" : "Pause")),
      tail.notice && h("p", { class: "notice", role: "status" }, tail.notice),
      failure && failed(failure),
      shown.length > 0 ? h("div", { "data-key": "events" }, eventTable(shown)) : !failure && waiting()));
  }

  /** @param {string} now */
  function turn(now) {
    state = now;
    draw();
  }

  repeat(400, signal, async () => {
    const newest = tail.events[0];
    try {
      await watched(follow(tail, query, AbortSignal.any([signal, AbortSignal.timeout(lost)])), overdue, () => turn("reconnecting"));
      failure = null;
      if (state !== "live" || tail.events[0] !== newest) turn("live");
    } catch (error) {
      const problem = Problem.of(error);
      failure = problem.status ? problem : null;
      turn(problem.status === 400 || problem.status === 403 ? "failed" : "reconnecting");
    }
  });
  main.append(heading("Live", `New events as they commit. The latest ${kept} stay on the page.`), filters("live", query, status), view);
  return (now) => {
    status = now;
    draw();
  };
};
