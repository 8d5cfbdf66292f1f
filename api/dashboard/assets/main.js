// The shell: it polls the status, asks for a token, and shows the page that the address names.

import { get, repeat, token } from "./api.js";
import { connectors } from "./connectors.js";
import { consumers } from "./consumers.js";
import { h, show } from "./dom.js";
import { entity } from "./entity.js";
import { events } from "./events.js";
import { localTime, printable } from "./format.js";
import { letters } from "./letters.js";
import { live } from "./live.js";
import { overview, recordLag } from "./overview.js";
import { field, pill } from "./parts.js";

// A page gets (main, query, signal, status), and may return a function that is given each new status.
const pages = new Map(Object.entries({ "": overview, consumers, connectors, events, entity, live, "dead-letters": letters }));
const healthWords = { ok: "healthy", warning: "needs a look", critical: "critical" };

const main = document.querySelector("main");
const part = (id) => document.getElementById(id);
let status, update, locked, leaving = new AbortController();

function clear() {
  leaving.abort();
  leaving = new AbortController();
  update = null;
  main.replaceChildren();
}

function route() {
  if (!status) return;
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)/s);
  const name = pages.has(path) ? path : "";
  const focused = main.contains(document.activeElement) && document.activeElement;
  clear();
  for (const a of document.querySelectorAll("nav a")) a.ariaCurrent = a.hash === "#/" + name.replace("entity", "events") ? "page" : null;
  document.title = `${document.querySelector("nav [aria-current]").textContent} · ${printable(status.name)} · Outfeed`;
  update = pages.get(name)(main, Object.fromEntries(new URLSearchParams(query)), leaving.signal, status);
  update?.(status);
  if (focused) (main.querySelector(`[name="${focused.name}"]`) ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function signOut() {
  token.clear();
  location.reload();
}

function askForToken(refusal) {
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(event.target.token.value.trim().replace(/^bearer\s+/i, ""));
    locked = false;
    poll();
  };
  const tried = token.get();
  token.clear();
  [status, locked] = [null, true];
  clear();
  show(part("session"));
  show(part("offline"));
  main.append(h("form", { class: "card stack login", onsubmit },
    h("h1", null, "This feed needs a token"),
    h("p", { class: "soft" }, "Use one from the server's configuration. It stays in this tab. Only an admin's token can make changes."),
    field("Token", { name: "token", type: "password", required: true, pattern: "[ -~]+", title: "A token is ASCII text" }),
    h("p", { class: "error", role: "alert" }, tried && printable(refusal.message)),
    h("button", { class: "primary" }, "Open the dashboard")));
  main.querySelector("input").focus();
}

async function poll() {
  if (locked) return;
  let latest;
  try {
    latest = await get("status", {}, AbortSignal.timeout(20000));
  } catch (error) {
    if (error.status === 401 || error.reason === "PERMISSION_DENIED") return locked || askForToken(error);
    show(part("session"), pill("unknown"));
    return show(part("offline"), `No answer from the feed: ${printable(error.message)}. `, status && `This page is from ${localTime(status.time)}. `, "Trying again.");
  }
  const first = !status;
  status = latest;
  recordLag(status);
  show(part("offline"));
  show(part("feed"), status.name !== "outfeed" && printable(status.name));
  show(part("session"), !status.admin && h("span", { class: "soft" }, "read only"), pill(status.health, healthWords[status.health]),
    token.get() && h("button", { onclick: signOut }, "Sign out"));
  if (first) route();
  else update?.(status);
}

part("skip").onclick = () => main.focus();
addEventListener("hashchange", route);
repeat(2000, null, poll);
