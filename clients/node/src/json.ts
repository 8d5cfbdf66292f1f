// JSON that never rounds a number.
import { randomUUID } from "node:crypto";

/** Turns the text of a JSON number into a value. With `String`, every number stays its text. */
export type NumberReader = (text: string) => unknown;

const NUMBER = /^-?(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/g;
/** A double holds every number of up to 15 digits that has no exponent. */
const MAY_ROUND = /[\d.]{16}|\d[eE][+-]?\d+\s*(?:[,\]}]|$)/;

/** A number that a `number` would round. It is its text to `String` and to pg, and arithmetic on it throws. */
export class ExactNumber {
  constructor(readonly text: string) {
    if (!NUMBER.test(text)) {
      throw new SyntaxError(`${JSON.stringify(text)} is not a JSON number`);
    }
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }

  toPostgres(): string {
    return this.text;
  }

  valueOf(): never {
    throw new TypeError(`${this.text} does not fit a number; give its text to a decimal library`);
  }
}

/**
 * Parses JSON. By default an integer beyond 2^53 becomes a `bigint`, any other number that a `number` would round
 * becomes an {@link ExactNumber}, and the rest are of the type `number`.
 */
export function parseJson(text: string, readNumber?: NumberReader): unknown {
  if (readNumber === undefined && !MAY_ROUND.test(text)) {
    return JSON.parse(text);
  }
  // Node 20 does not show a reviver the source, so each number gives way to its index in this list.
  const numbers: unknown[] = [];
  const indexed = text.replace(STRING_OR_NUMBER, (token) => {
    if (token.startsWith('"')) {
      return token;
    }
    numbers.push((readNumber ?? exactValue)(token));
    return ` ${numbers.length - 1} `;
  });
  return JSON.parse(indexed, (_, value: unknown) => (typeof value === "number" ? numbers[value] : value));
}

/** Writes JSON, with a `bigint` or an {@link ExactNumber} as a number. It throws where `JSON.stringify` would lose a value. */
export function stringifyJson(value: unknown): string {
  const mark = randomUUID();
  const text = JSON.stringify(value, function (this: Record<string, unknown>, key, converted: unknown) {
    const own = this[key];
    if (typeof own === "bigint" || own instanceof ExactNumber) {
      return mark + own.toString();
    }
    if (converted instanceof Map || converted instanceof Set || converted instanceof Promise) {
      throw new TypeError(`JSON cannot hold the ${converted.constructor.name} at the key ${JSON.stringify(key)}`);
    }
    if ((typeof own === "number" || own instanceof Date) && !Number.isFinite(own.valueOf())) {
      throw new TypeError(`JSON cannot hold the ${String(own)} at the key ${JSON.stringify(key)}`);
    }
    return converted;
  }) as string | undefined;
  if (text === undefined) {
    throw new TypeError(`JSON cannot hold a value of the type ${typeof value}`);
  }
  return text.includes(mark) ? text.replace(new RegExp(`"${mark}([^"]+)"`, "g"), "$1") : text;
}

function exactValue(text: string): number | bigint | ExactNumber {
  const value = Number(text);
  if (/^-?\d+$/.test(text)) {
    return Number.isSafeInteger(value) ? value : BigInt(text);
  }
  return Number.isFinite(value) && magnitude(String(value)) === magnitude(text) ? value : new ExactNumber(text);
}

/** One text for all spellings of a number's absolute value. */
function magnitude(text: string): string {
  const [, whole = "", fraction = "", exponent = "0"] = NUMBER.exec(text) ?? [];
  const digits = (whole + fraction).replace(/^0+/, "");
  const significant = /^\d*[1-9]/.exec(digits)?.[0];
  return significant === undefined ? "0" : `${significant}e${digits.length - fraction.length + Number(exponent)}`;
}
