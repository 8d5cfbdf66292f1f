// What the pages have in common.

import { withQuery } from "./api.js";
import { h, show } from "./dom.js";
import { age, localTime, printable } from "./format.js";

export const link = (page, parameters) => withQuery("#/" + page, parameters);

export const heading = (title, ...about) => h("div", null, h("h1", null, title), h("div", { class: "soft" }, about));

export const card = (title, aside, ...content) =>
  h("section", { class: "card", "aria-label": title }, h("div", { class: "head" }, h("h2", null, title), aside), content);

export const empty = (title, advice, command) =>
  h("div", { class: "empty" }, h("strong", null, title), advice, command && h("code", null, command));

export const failed = (error) => h("div", { class: "empty", role: "alert" }, h("strong", { class: "error" }, "That did not work"), printable(error.message));

// table takes columns as [title, cell of a row, class].
export const table = (rows, key, ...columns) =>
  h("div", { class: "scroll" }, h("table", null,
    h("thead", null, h("tr", null, columns.map(([title, , style]) => h("th", { scope: "col", class: style, "aria-label": title ? null : "Actions" }, title)))),
    h("tbody", null, rows.map((row) => h("tr", { "data-key": key(row) }, columns.map(([, cell, style]) => h("td", { class: style }, cell(row))))))));

const tones = {
  good: ["ok", "idle", "running", "finished", "live"],
  busy: ["active", "waiting"],
  warn: ["warning", "behind", "retrying", "reconnecting"],
  bad: ["critical", "stuck", "stopped", "broken", "failed"],
};

export const pill = (state, label = state) =>
  h("span", { class: "pill " + (Object.keys(tones).find((tone) => tones[tone].includes(state)) ?? "off") }, label);

export const none = () => h("span", { class: "soft" }, "–");

export const mono = (text) => (text ? h("span", { class: "mono" }, printable(text)) : none());

export const eventType = (name) => h("span", { class: ["created", "deleted"].includes(name) ? "tag " + name : "tag" }, printable(name));

export const instant = (time) => h("time", { class: "soft", datetime: time, title: time }, localTime(time));

// ago counts from the server's time, so that the browser's clock does not matter.
export const ago = (time, status) =>
  time ? h("time", { datetime: time, title: localTime(time) }, age((new Date(status.time) - new Date(time)) / 1000) + " ago") : none();

export const message = (text, current = true) => h("span", { class: "message " + (current ? "error" : "soft") }, printable(text));

export const lastError = (of, status, current) =>
  of.last_error ? [message(of.last_error, current), h("small", null, ago(of.last_error_at, status))] : none();

export const copyPhase = (of, status) =>
  of.copy && h("small", null, of.copy.phase, of.copy.as_of && [", as of ", ago(of.copy.as_of, status)]);

export const entityLink = (e, ...content) =>
  h("a", { href: link("entity", { type: e.entity_type, entity: e.entity_id, tenant: e.tenant_id, event: e.id }) }, content);

export const eventTable = (events) =>
  table(events, (e) => e.id,
    ["Id", (e) => String(e.id), "number"],
    ["Time", (e) => instant(e.time)],
    ["Type", (e) => printable(e.entity_type)],
    ["Entity", (e) => entityLink(e, mono(e.entity_id))],
    ["Event", (e) => eventType(e.event_type)],
    ["Tenant", (e) => mono(e.tenant_id)]);

export const field = (label, attributes) => h("label", null, label, h("input", { autocomplete: "off", spellcheck: "false", ...attributes }));

export const timeField = (label, name, value) =>
  field(label, { name, type: "datetime-local", step: 1, value: Date.parse(value) ? localTime(value).replace(" ", "T") : null });

// filled returns the fields that have a value, with times in UTC.
export function filled(form) {
  const values = {};
  for (const { name, type, value, checked } of form.querySelectorAll("input")) {
    if (type === "checkbox" ? checked : value) values[name] = type === "datetime-local" ? new Date(value).toISOString() : value;
  }
  return values;
}

export function filters(page, query, status, ...more) {
  const text = (label, name, list) => field(label, { name, list, value: query[name] });
  const onsubmit = (event) => {
    event.preventDefault();
    const next = link(page, filled(event.target));
    if (next === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
    location.hash = next;
  };
  return h("form", { class: "card filters", role: "search", onsubmit },
    text("Type", "type", "types"), text("Entity id", "entity"), text("Tenant", "tenant"), more,
    h("datalist", { id: "types" }, status.types.map((t) => h("option", { value: t.name }))),
    h("button", { name: "filter", class: "primary" }, "Filter"),
    Object.keys(query).length > 0 && h("button", { type: "button", onclick: () => (location.hash = link(page)) }, "Clear"));
}

// action is a button that makes a change.
export const action = (status, label, about, onclick) =>
  h("button", { onclick, "aria-label": `${label} ${about}`, disabled: !status.admin, title: status.admin ? null : "Needs an admin's token" }, label);

let toastTimer;

export function toast(text) {
  const box = document.getElementById("toast");
  show(box, printable(text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => show(box), 6000);
}

// ask opens a dialog. apply gets its fields, and returns what to tell; if it fails, the dialog stays.
export function ask({ title, text, fields, verb, apply }) {
  const error = h("p", { class: "error", role: "alert" });
  const confirm = h("button", { class: "primary" }, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      toast(await apply(filled(event.target)));
      dialog.close();
    } catch (failure) {
      show(error, printable(failure.message));
    }
    confirm.disabled = false;
  };
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { class: "stack", onsubmit }, h("h2", null, printable(title)), h("p", { class: "soft" }, text), fields, error,
      h("div", { class: "actions" }, h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"), confirm)));
  document.body.append(dialog);
  dialog.showModal();
}
