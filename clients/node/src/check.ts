// Checks of what callers pass, since plain JavaScript has no compiler to catch it.
import { inspect } from "node:util";

/** Refuses a misspelt key, which would otherwise widen a filter or drop a field without a word. */
export function checkKeys(what: string, value: unknown, known: readonly string[]): void {
  if (typeof value !== "object" || value === null) {
    throw new TypeError(`${what} must be an object`);
  }
  const unknown = Object.keys(value).find((key) => !known.includes(key));
  if (unknown !== undefined) {
    throw new TypeError(`${what} cannot have the key ${JSON.stringify(unknown)}; use ${known.join(", ")}`);
  }
}

export function checkText(what: string, value: unknown): string {
  if (typeof value !== "string") {
    throw new TypeError(`${what} is ${inspect(value)}; it must be a string`);
  }
  return value;
}

export function checkTexts(what: string, value: unknown): string[] {
  if (!Array.isArray(value)) {
    throw new TypeError(`${what} is ${inspect(value)}; it must be an array of strings`);
  }
  return value.map((item) => checkText(`an item of ${what}`, item));
}

export function checkFlag(what: string, value: unknown): boolean {
  if (typeof value !== "boolean") {
    throw new TypeError(`${what} is ${inspect(value)}; it must be true or false`);
  }
  return value;
}

export function checkInteger(what: string, value: number, least: number, most: number): number {
  if (!Number.isInteger(value) || value < least || value > most) {
    throw new RangeError(`${what} is ${inspect(value)}; use a whole number from ${least} to ${most}`);
  }
  return value;
}

export function checkName(value: unknown): string {
  const name = checkText("name", value);
  if (name === "" || Buffer.byteLength(name) > 255 || /[\p{Cc}\p{Cs}]/u.test(name)) {
    throw new TypeError(`the name ${JSON.stringify(name)} must be 1 to 255 bytes without control characters`);
  }
  return name;
}
