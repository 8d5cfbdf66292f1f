const steering = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}\u200b\u2060\ufeff]/gu;

/** @type {Record<string, string>} */
const escapes = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/**
 * spelled is a character as JSON escapes it.
 * @param {string} character
 */
export const spelled = (character) =>
  escapes[character] ?? character.split("").map((unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0")).join("");

/**
 * printable spells out the characters that would be invisible, or would reorder the text around them.
 * @param {string} text
 */
export const printable = (text) => text.replace(steering, spelled);

/** @param {number} n */
export const count = (n) => n.toLocaleString("en");

/** @param {number} n */
export const brief = (n) => n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {Backlog} b */
export const backlog = (b) => count(b.events) + (b.more ? "+" : "");

/** @param {number[]} values */
export const sum = (values) => values.reduce((a, b) => a + b, 0);

/** @param {number} seconds */
export function age(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

/**
 * localTime is "2026-03-01 09:30:00" in the browser's zone.
 * @param {string | number} time
 */
export function localTime(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19).replace("T", " ");
}
