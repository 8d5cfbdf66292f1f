// Showing JSON, and how it differs from other JSON. It is read token by token, so that no number is
// rounded and no key is moved.

import { h } from "./dom.js";
import { printable } from "./format.js";

/**
 * A value's token is its own text, or the bracket that opens it. An array's items have their indexes as keys.
 * @typedef {{ token: string, members: Map<string, Value> }} Value
 * @typedef {"same" | "added" | "removed"} Change
 * @typedef {{ text: string, change: Change }} Line
 */

/** @type {Record<string, string | undefined>} */
const closers = { "{": "}", "[": "]" };

/** @param {string} text must be valid JSON */
export function parse(text) {
  const tokens = text.match(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]|[^\s{}[\],:"]+/g) ?? [];
  let at = 0;
  function next() {
    const token = tokens[at++];
    return token[0] === '"' ? JSON.stringify(JSON.parse(token)) : token;
  }
  function value() {
    /** @type {Value} */
    const found = { token: next(), members: new Map() };
    const closer = closers[found.token];
    if (!closer) return found;
    while (tokens[at] !== closer) {
      let key = closer === "}" ? next() : String(found.members.size);
      if (found.members.has(key)) key += "\n" + found.members.size; // an object may repeat a key
      found.members.set(key, value());
    }
    at++;
    return found;
  }
  return value();
}

/** @param {Value} object @param {string} name */
export const member = (object, name) => object.members.get(JSON.stringify(name));

/**
 * lines lays out value, with what the same path held in earlier. Either can be absent.
 * @param {Value | undefined} value @param {Value | undefined} earlier
 * @returns {Generator<Line>}
 */
function* lines(value, earlier, indent = "", name = "", comma = "") {
  if (value && earlier && value.token !== earlier.token) {
    yield* lines(undefined, earlier, indent, name, comma);
    yield* lines(value, undefined, indent, name, comma);
    return;
  }
  const token = (value ?? earlier)?.token ?? "";
  const change = !value ? "removed" : !earlier ? "added" : "same";
  const kept = [...(value?.members.keys() ?? [])];
  const keys = new Set([...kept, ...(earlier?.members.keys() ?? [])]);
  if (keys.size === 0) {
    yield { text: indent + name + token + (closers[token] ?? "") + comma, change };
    return;
  }
  yield { text: indent + name + token, change };
  const lasts = [kept.at(-1), [...keys].at(-1)];
  for (const key of keys) {
    const label = token === "{" ? key.split("\n")[0] + ": " : "";
    yield* lines(value?.members.get(key), earlier?.members.get(key), indent + "  ", label, lasts.includes(key) ? "" : ",");
  }
  yield { text: indent + closers[token] + comma, change };
}

/**
 * json shows a value. What is new since earlier is marked, and what has gone is struck out.
 * @param {Value} value
 */
export function json(value, earlier = value) {
  /** @type {Line[]} */
  const runs = [];
  for (const { text, change } of lines(value, earlier)) {
    const last = runs.at(-1);
    if (last?.change === change) last.text += printable(text) + "\n";
    else runs.push({ text: printable(text) + "\n", change });
  }
  return h("pre", { tabindex: 0 }, runs.map(({ text, change }) => (change === "same" ? text : h(change === "added" ? "mark" : "del", null, text))));
}
