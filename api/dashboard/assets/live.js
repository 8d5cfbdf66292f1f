import { repeat, request, stream } from "./api.js";
import { h, show } from "./dom.js";
import { plural } from "./format.js";
import { card, empty, eventTable, failed, filters, heading, pill } from "./parts.js";

const kept = 100;

export function live(main, query, signal, status) {
  const view = h("div");
  const events = [];
  let frozen, failure, cursor, state = "connecting", seen = 0, changed = true;

  const toggle = () => ((frozen = frozen ? null : events.slice(-kept)), draw());
  function draw() {
    const shown = frozen ?? events.slice(-kept);
    show(view, card("Latest events",
      h("div", { class: "actions" }, h("span", { class: "soft" }, plural(seen, "event") + " so far"), pill(frozen ? "paused" : state), h("button", { onclick: toggle }, frozen ? "Resume" : "Pause")),
      failure && failed(failure),
      shown.length > 0 ? eventTable(shown.toReversed()) : !failure && empty("Waiting for the next event", "It appears here as soon as its transaction commits.")));
  }

  repeat(1000, signal, async () => {
    try {
      const response = await request("events", { ...query, ...(cursor ? { cursor } : { after: "head" }), payloads: false }, { signal, headers: { Accept: "text/event-stream" } });
      for await (const frame of stream(response)) {
        if (frame.event === "problem") throw Object.assign(new Error(JSON.parse(frame.data).detail), { status: JSON.parse(frame.data).status });
        if (state !== "live") [state, failure, changed] = ["live", null, true];
        cursor = frame.id ?? cursor;
        if (frame.event || !frame.data) continue;
        if (events.push(JSON.parse(frame.data)) > 2 * kept) events.splice(0, kept);
        [seen, changed] = [seen + 1, true];
      }
    } catch (error) {
      failure = error.status ? error : null;
      if (error.status === 409 || error.status === 410) cursor = null; // a restore, or retention
    }
    [state, changed] = ["reconnecting", true];
  });
  repeat(250, signal, () => {
    if (changed) draw();
    changed = false;
  });
  main.append(heading("Live", `New events as they commit. The latest ${kept} stay on the page.`), filters("live", query, status), view);
}
