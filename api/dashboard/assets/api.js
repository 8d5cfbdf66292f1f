// Requests. Addresses are relative, so the dashboard works under any prefix. None stays open, since a
// browser gives all of a site's tabs six connections between them.

const tokenKey = "outfeed-token " + location.pathname;

// A read that takes longer is given up: its connection may be dead.
const patience = 20_000;

// The token stays in this tab, and is never put in an address or a cookie.
export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(tokenKey, value),
  clear: () => sessionStorage.removeItem(tokenKey),
};

// Problem is a request that failed. Its status is 0 if there was no answer.
export class Problem extends Error {
  /** @param {string} message */
  constructor(message, status = 0, reason = "") {
    super(message);
    this.status = status;
    this.reason = reason;
  }

  /** @param {unknown} error */
  static of(error) {
    if (error instanceof Problem) return error;
    if (error instanceof DOMException && error.name === "TimeoutError") return new Problem("the server did not answer in time");
    return new Problem(error instanceof Error ? error.message : String(error));
  }
}

/** @param {string} path @param {Params} parameters */
export function withQuery(path, parameters = {}) {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values ?? []].flat()) query.append(name, String(value));
  }
  return query.size > 0 ? `${path}?${query}` : path;
}

/**
 * request returns the text of the answer, and throws nothing but a Problem.
 * @param {string} path @param {Params | undefined} parameters @param {RequestInit} options
 */
async function request(path, parameters, options) {
  const headers = new Headers();
  if (token.get()) headers.set("Authorization", "Bearer " + token.get());
  let response, text;
  try {
    response = await fetch(withQuery("v1/" + path, parameters), { ...options, headers, cache: "no-store" });
    text = await response.text();
  } catch (error) {
    throw error instanceof TypeError ? new Problem("the server cannot be reached") : Problem.of(error);
  }
  const type = response.headers.get("Content-Type") ?? "";
  if (type.startsWith("application/problem+json")) {
    const { detail, reason } = JSON.parse(text);
    throw new Problem(detail, response.status, reason);
  }
  if (!response.ok) throw new Problem(`the server answered ${response.status}`, response.status);
  if (!type.startsWith("application/json")) throw new Problem("another page answered in its place; reload this one, in case you must sign in again", response.status);
  return text;
}

/** @param {string} path @param {Params} [parameters] @param {AbortSignal} [signal] */
export const getText = (path, parameters, signal) =>
  request(path, parameters, { signal: AbortSignal.any([AbortSignal.timeout(patience), ...(signal ? [signal] : [])]) });

/**
 * @template {keyof Answers} Path
 * @param {Path} path @param {Params} [parameters] @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Path]>}
 */
export const get = async (path, parameters, signal) => JSON.parse(await getText(path, parameters, signal));

/** @param {string} path @param {Params} parameters @returns {Promise<Changed>} */
export const post = async (path, parameters) => JSON.parse(await request(path, parameters, { method: "POST" }));

/**
 * repeat runs step now, and again a pause after each run, until the signal ends it. A tab in the
 * background asks for nothing.
 * @param {number} pause @param {AbortSignal | null} signal @param {() => unknown} step
 */
export async function repeat(pause, signal, step) {
  for (let first = true; !signal?.aborted; first = false) {
    if (first || !document.hidden) await step();
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

/**
 * watched is work's result, and calls late if that takes longer than limit milliseconds.
 * @template T
 * @param {Promise<T>} work @param {number} limit @param {() => void} late
 */
export function watched(work, limit, late) {
  const timer = setTimeout(late, limit);
  return work.finally(() => clearTimeout(timer));
}
