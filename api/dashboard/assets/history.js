import { get } from "./api.js";
import { h, show } from "./dom.js";
import { failed } from "./parts.js";
import { visit } from "./visits.js";

// A filter that no index covers is searched in stretches. This many go by without a click.
const stretches = 10;

/**
 * The lists that each visit has loaded, by their queries.
 * @type {WeakMap<object, Map<string, Answers["history"]>>}
 */
const loaded = new WeakMap();

/**
 * eventList loads pages of events, newest first, and has draw show them. Its foot loads older ones, and
 * refresh newer ones. After Back it has the events that it had.
 * @param {Params} query @param {AbortSignal} signal @param {(events: FeedEvent[], more: boolean) => void} draw
 */
export function eventList(query, signal, draw) {
  const lists = loaded.get(visit()) ?? new Map();
  loaded.set(visit(), lists);
  const name = JSON.stringify(query);
  const foot = h("div", { class: "foot" });
  /** @type {Answers["history"] | undefined} */
  let list = lists.get(name);
  let busy = false;

  /** @param {Answers["history"]} latest */
  function keep(latest) {
    list = latest;
    lists.set(name, list);
    draw(list.events, Boolean(list.next));
    show(foot, list.next && [h("button", { onclick: older }, "Load older"), h("span", { class: "soft" }, ` Searched back to id ${list.next}`)]);
  }

  /** @param {number} [before] */
  async function search(before) {
    let page = await get("history", { ...query, before }, signal);
    for (let i = 1; i < stretches && page.events.length === 0 && page.next; i++) {
      page = await get("history", { ...query, before: page.next }, signal);
    }
    return page;
  }

  /** @param {() => Promise<Answers["history"]>} read */
  async function load(read) {
    if (busy) return;
    busy = true;
    try {
      keep(await read());
    } catch (error) {
      show(foot, failed(error), h("button", { onclick: () => load(read) }, "Try again"));
    }
    busy = false;
  }

  const older = () =>
    load(async () => {
      const page = await search(list?.next);
      return { events: [...(list?.events ?? []), ...page.events], next: page.next };
    });

  // The newest page joins the list where it overlaps it, and else takes its place.
  async function refresh() {
    await loading;
    const had = list;
    const page = await search();
    if (busy || list !== had) return;
    const overlap = had?.events.findIndex((e) => e.id === page.events.at(-1)?.id) ?? -1;
    keep(had && page.next && overlap >= 0 ? { events: [...page.events, ...had.events.slice(overlap + 1)], next: had.next } : page);
  }

  // draw is never called before eventList has returned.
  const loading = load(async () => list ?? search());
  return { foot, refresh };
}
