// The shell: it polls the status, asks for a token, and shows the page that the address names.

import { get, Problem, repeat, token, watched } from "./api.js";
import { connectors } from "./connectors.js";
import { consumers } from "./consumers.js";
import { h, part, show } from "./dom.js";
import { entity } from "./entity.js";
import { events } from "./events.js";
import { localTime, printable } from "./format.js";
import { letters } from "./letters.js";
import { live } from "./live.js";
import { overview, recordLag } from "./overview.js";
import { field, filled, pill } from "./parts.js";
import { tables } from "./tables.js";
import { arrive, forgetVisits, returnToPlace } from "./visits.js";

/** @type {Map<string, Page>} */
const pages = new Map(Object.entries({ "": overview, tables, consumers, connectors, events, entity, live, "dead-letters": letters }));
const healthWords = { ok: "healthy", warning: "needs a look", critical: "critical" };

// The header stops vouching for the feed once an answer is this many milliseconds late.
const overdue = 5000;

const main = part("page");
/** @type {Status | null} */
let status = null;
/** @type {ReturnType<Page>} */
let update;
let locked = false;
let leaving = new AbortController();

function clear() {
  leaving.abort();
  leaving = new AbortController();
  update = undefined;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  main.replaceChildren();
}

function route() {
  if (!status) return;
  const [, path = "", query] = location.hash.match(/^#?\/?([^?]*)\??(.*)/s) ?? [];
  const name = pages.has(path) ? path : "";
  const focused = main.contains(document.activeElement) ? document.activeElement : null;
  arrive();
  clear();
  for (const a of part("pages").querySelectorAll("a")) {
    a.ariaCurrent = a.hash === "#/" + name.replace("entity", "events") ? "page" : null;
    if (a.ariaCurrent) document.title = `${a.textContent} · ${printable(status.name)} · Outfeed`;
  }
  update = pages.get(name)?.(main, Object.fromEntries(new URLSearchParams(query)), leaving.signal, status);
  update?.(status);
  if (focused) {
    const same = main.querySelector(`[name="${focused.getAttribute("name")}"]`);
    (same instanceof HTMLElement ? same : main).focus({ preventScroll: true });
  }
  returnToPlace(main, leaving.signal);
}

function signOut() {
  token.clear();
  location.reload();
}

/** @param {Content} health */
const showSession = (health) =>
  show(part("session"), status && !status.admin && h("span", { class: "soft" }, "read only"), health,
    token.get() && h("button", { onclick: signOut }, "Sign out"));

/** @param {Problem} refusal */
function askForToken(refusal) {
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    token.set(filled(form).token.trim().replace(/^bearer\s+/i, ""));
    locked = false;
    poll();
  }
  // Without a token, the refusal can be about a host's own session.
  const tone = token.get() || status ? "error" : "soft";
  const form = h("form", { class: "card stack login", onsubmit },
    h("h1", null, "This feed needs a token"),
    h("p", { class: "soft" }, "Use one from the server's configuration. It stays in this tab. Only an admin's token can make changes."),
    field("Token", { name: "token", type: "password", required: true, pattern: "[ -~]+", title: "A token is ASCII text" }),
    h("p", { class: tone, role: "alert" }, "The server says: ", printable(refusal.message)),
    h("button", { class: "primary" }, "Open the dashboard"));
  token.clear();
  status = null;
  locked = true;
  clear();
  forgetVisits();
  show(part("session"));
  show(part("offline"));
  main.append(form);
  form.querySelector("input")?.focus();
}

/** @param {string} why */
function showOffline(why) {
  if (locked) return;
  showSession(pill("unknown"));
  show(part("offline"), `No answer from the feed: ${printable(why)}. `, status && `This page is from ${localTime(status.time)}. `, "Trying again.");
}

async function poll() {
  if (locked) return;
  let latest;
  try {
    latest = await watched(get("status"), overdue, () => showOffline("the server is silent"));
  } catch (error) {
    const problem = Problem.of(error);
    const refused = problem.status === 401 || problem.reason === "PERMISSION_DENIED";
    if (refused && !locked) askForToken(problem);
    else showOffline(problem.message);
    return;
  }
  const first = !status;
  status = latest;
  recordLag(status);
  show(part("offline"));
  show(part("feed"), status.name !== "outfeed" && printable(status.name));
  showSession(pill(status.health, healthWords[status.health]));
  if (first) route();
  else update?.(status);
}

/**
 * A browser's own copy turns a no-break space into a plain one, which makes another id.
 * @param {ClipboardEvent} event
 */
function copyExactly(event) {
  const text = String(getSelection());
  if (!text.includes("\u00a0")) return;
  event.clipboardData?.setData("text/plain", text);
  event.preventDefault();
}

addEventListener("copy", copyExactly);
part("skip").onclick = () => main.focus();
addEventListener("hashchange", route);
repeat(2000, null, poll);
