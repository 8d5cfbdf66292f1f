// What the pages have in common.

import { Problem, withQuery } from "./api.js";
import { h, nodes, part, show } from "./dom.js";
import { age, localTime, printable, spelled } from "./format.js";
import { showAgain } from "./visits.js";

/** @param {string} page @param {Params} [parameters] */
export const link = (page, parameters) => withQuery("#/" + page, parameters);

/** @param {Content} title @param {Content[]} about */
export const heading = (title, ...about) => h("div", null, h("h1", null, title), h("div", { class: "soft" }, about));

/** @param {string} title @param {Content} aside @param {Content[]} content */
export const card = (title, aside, ...content) =>
  h("section", { class: "card", "aria-label": title }, h("div", { class: "head" }, h("h2", null, title), aside), content);

/** @param {Content} title @param {Content} [advice] @param {string} [command] */
export const empty = (title, advice, command) =>
  h("div", { class: "empty" }, h("strong", null, title), advice, command && h("code", null, command));

/** @param {unknown} error */
export const failed = (error) =>
  h("div", { class: "empty", role: "alert" }, h("strong", { class: "error" }, "That did not work"), printable(Problem.of(error).message));

/**
 * table becomes a list where it lacks the room, with each cell under its title. A column without a title is
 * for buttons, and is left out if no row has any.
 * @template Row
 * @param {Row[]} rows @param {(row: Row) => string | number | null} key @param {Column<Row>[]} columns
 */
export function table(rows, key, ...columns) {
  const shown = columns
    .map(([title, content, style = ""]) => ({ title, style, cells: rows.map((row) => nodes(content(row))) }))
    .filter(({ title, cells }) => title || cells.flat().some((node) => node.textContent));
  return h("div", { class: "scroll" }, h("table", null,
    h("thead", null, h("tr", null, shown.map(({ title, style }) => h("th", { scope: "col", class: style, "aria-label": title ? null : "Actions" }, title)))),
    h("tbody", null, rows.map((row, i) => h("tr", { "data-key": key(row) },
      shown.map(({ title, style, cells }) => cell(title, style, cells[i])))))));
}

/** @param {string} title @param {string} style @param {Node[]} content */
function cell(title, style, content) {
  const long = content.some((node) => (node.textContent ?? "").length > 12);
  return h("td", { class: long ? style + " long" : style, "data-label": title }, content);
}

const tones = Object.entries({
  good: ["ok", "idle", "running", "finished", "live"],
  busy: ["active", "waiting"],
  warn: ["warning", "behind", "retrying", "reconnecting"],
  bad: ["critical", "stuck", "stopped", "broken", "failed"],
});

/** @param {string} state */
export const pill = (state, label = state) =>
  h("span", { class: "pill " + (tones.find(([, states]) => states.includes(state))?.[0] ?? "off") }, label);

export const none = () => h("span", { class: "soft none" }, "–");

// Spaces at an end or in a row, and any character that is invisible or passes for a space.
const unseen = /(^ +| +$| {2,}|(?! )[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}])/u;

/**
 * plain shows a name or an id so that each character can be seen, and a copy is the text itself.
 * @param {string} text
 */
export const plain = (text) =>
  h("bdi", null, text.split(unseen).map((piece, i) => {
    if (i % 2 === 0) return piece;
    return piece[0] === " " ? h("span", { class: "spaces" }, piece) : h("span", { class: "unseen", "data-spelled": spelled(piece) }, piece);
  }));

/** @param {string | undefined} text */
export const mono = (text) => (text ? h("span", { class: "mono" }, plain(text)) : none());

/** @param {string} name */
export const eventType = (name) => h("span", { class: ["created", "deleted"].includes(name) ? "tag " + name : "tag" }, plain(name));

/** @param {string} time */
export const instant = (time) => h("time", { class: "soft", datetime: time, title: time }, localTime(time));

/**
 * ago counts from the server's time, so that the browser's clock does not matter.
 * @param {string | undefined} time @param {Status} status
 */
export const ago = (time, status) =>
  time ? h("time", { datetime: time, title: localTime(time) }, age((Date.parse(status.time) - Date.parse(time)) / 1000) + " ago") : none();

/** @param {string} text */
export const message = (text, current = true) => h("span", { class: "message " + (current ? "error" : "soft") }, printable(text));

/** @param {Runner} of @param {Status} status @param {boolean} current */
export const lastError = (of, status, current) =>
  of.last_error ? [message(of.last_error, current), h("small", null, ago(of.last_error_at, status))] : none();

/** @param {Runner} of @param {Status} status */
export const copyPhase = (of, status) =>
  of.copy && h("small", null, of.copy.phase, of.copy.as_of && [", as of ", ago(of.copy.as_of, status)]);

/** @param {FeedEvent} e @param {Content[]} content */
export const entityLink = (e, ...content) =>
  h("a", { href: link("entity", { type: e.entity_type, entity: e.entity_id, event: e.id }) }, content);

/** @param {FeedEvent[]} events */
export const eventTable = (events) =>
  h("div", { class: "events" }, table(events, (e) => e.id,
    ["Id", (e) => String(e.id), "number"],
    ["Time", (e) => instant(e.time)],
    ["Type", (e) => plain(e.entity_type)],
    ["Entity", (e) => entityLink(e, mono(e.entity_id))],
    ["Event", (e) => eventType(e.event_type)],
    ["Tenant", (e) => mono(e.tenant_id)]));

/**
 * unknownType says so if a filter names a type that the feed does not have.
 * @param {Query} query @param {Status} status
 */
export function unknownType({ type }, status) {
  const names = status.types.map((t) => t.name);
  if (!type || names.includes(type)) return null;
  const most = 12;
  return empty(["The feed has no type “", plain(type), "” so far"], names.length > 0 && [
    "It has ", names.slice(0, most).map((name, i) => [i > 0 && ", ", plain(name)]),
    names.length > most && ` and ${names.length - most} more`, ".",
  ]);
}

/** @param {string} label @param {Attributes} attributes */
export const field = (label, attributes) =>
  h("label", null, label, h("input", { autocomplete: "off", autocapitalize: "none", spellcheck: "false", ...attributes }));

/** @param {string} label @param {string} name */
export const timeField = (label, name, value = "") =>
  field(label, { name, type: "datetime-local", step: 1, value: Date.parse(value) ? localTime(value).replace(" ", "T") : null });

/**
 * filled returns the fields that have a value, with times in UTC.
 * @param {HTMLFormElement} form
 */
export function filled(form) {
  /** @type {Record<string, string>} */
  const values = {};
  for (const { name, type, value, checked } of form.querySelectorAll("input")) {
    if (type === "checkbox" ? checked : value) values[name] = type === "datetime-local" ? new Date(value).toISOString() : value;
  }
  return values;
}

/** @param {string} page @param {Query} query @param {Status} status @param {Content[]} more */
export function filters(page, query, status, ...more) {
  /** @param {string} label @param {string} name @param {string} [list] */
  const text = (label, name, list) => field(label, { name, list, value: query[name] });
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const next = link(page, filled(form));
    if (next === location.hash) showAgain();
    else location.hash = next;
  }
  const form = h("form", { class: "card filters", role: "search", onsubmit },
    text("Type", "type", "types"), text("Entity id", "entity"), text("Tenant", "tenant"), more,
    h("datalist", { id: "types" }, status.types.map((t) => h("option", { value: t.name }))),
    h("button", { name: "filter", class: "primary" }, "Filter"),
    Object.keys(query).length > 0 && h("button", { type: "button", onclick: () => location.assign(link(page)) }, "Clear"));
  return form;
}

/**
 * action is a button that makes a change. Only an admin has any.
 * @param {Status} status @param {string} label @param {string} about @param {() => unknown} onclick
 */
export const action = (status, label, about, onclick) =>
  status.admin ? h("button", { onclick, "aria-label": `${label} ${about}` }, label) : null;

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  show(part("toast"), printable(text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(part("toast")), 6000);
}

/**
 * ask opens a dialog, which closes with its page. apply gets its fields, and returns what to tell; if it
 * fails, the dialog stays.
 * @param {{ title: string, text: Content, fields?: Content, verb: string, apply: (values: Record<string, string>) => Promise<string> }} question
 */
export function ask({ title, text, fields, verb, apply }) {
  const error = h("p", { class: "error", role: "alert" });
  const confirm = h("button", { class: "primary" }, verb);
  const dialog = h("dialog", { "aria-label": title });
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      toast(await apply(filled(form)));
      dialog.close();
    } catch (failure) {
      const why = Problem.of(failure).message;
      if (dialog.open) show(error, printable(why));
      else toast(why);
    }
    confirm.disabled = false;
  }
  const form = h("form", { class: "stack", onsubmit }, h("h2", null, printable(title)), h("p", { class: "soft" }, text), fields, error,
    h("div", { class: "actions" }, h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"), confirm));
  dialog.append(form);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}
