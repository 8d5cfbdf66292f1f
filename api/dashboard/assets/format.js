const steering = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;
const escapes = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

// printable spells out the characters that would be invisible, or would reorder the text around them.
export const printable = (text) =>
  text.replace(steering, (c) => escapes[c] ?? "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));

export const count = (n) => n.toLocaleString("en");

export const brief = (n) => n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const backlog = (b) => count(b.events) + (b.more ? "+" : "");

export function age(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

// localTime is "2026-03-01 09:30:00" in the browser's zone.
export function localTime(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19).replace("T", " ");
}

// jsonLines lays out JSON text token by token, so that no number is rounded and no key is moved.
export function jsonLines(text) {
  const lines = [""];
  let depth = 0;
  const next = () => lines.push("  ".repeat(Math.min(depth, 40)));
  for (const [token] of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g)) {
    if (token === "}" || token === "]") depth--, next();
    lines[lines.length - 1] += token === ":" ? ": " : printable(token[0] === '"' ? JSON.stringify(JSON.parse(token)) : token);
    if (token === "{" || token === "[") depth++, next();
    if (token === ",") next();
  }
  return lines;
}

// member returns the lines of one member's value, from those of an object.
export function member(lines, name) {
  const prefix = `  "${name}": `;
  const first = lines.findIndex((line) => line.startsWith(prefix));
  if (first < 0) return null;
  const end = lines.findIndex((line, i) => i > first && /^( {2}"|\})/.test(line));
  const value = lines.slice(first, end).map((line, i) => line.slice(i ? 2 : prefix.length));
  value.push(value.pop().replace(/,$/, ""));
  return value;
}
