// An admin's changes, and their refusals in the page's words.

import { post, Problem } from "./api.js";
import { toast } from "./parts.js";

/** The server's messages begin with their kind, which is for programs. */
const kind = /^(invalid request|limit exceeded|permission denied|feed unavailable): /;

/** @type {Record<string, string>} */
const commonWords = {
  UNAUTHENTICATED: "The token is no longer valid. Sign in again.",
  NO_SUCH_SINK: "The server that answered does not have this sink in its configuration.",
};

/**
 * change asks the server for one, and throws an Error that can be shown as it is.
 * @param {string} path
 * @param {Params} parameters
 * @param {Record<string, string>} [words] what to say for each reason of a refusal
 * @returns {Promise<Changed>}
 */
export async function change(path, parameters, words = {}) {
  try {
    return await post(path, parameters);
  } catch (caught) {
    const error = Problem.of(caught);
    if (!error.status) throw new Error("The server did not answer, so the change may or may not have been made.", { cause: caught });
    const detail = error.message.replace(kind, "");
    throw new Error({ ...commonWords, ...words }[error.reason] ?? detail.charAt(0).toUpperCase() + detail.slice(1), { cause: caught });
  }
}

/**
 * atOnce makes a button's handler of a change that needs no dialog.
 * @param {() => Promise<string>} apply returns what to tell
 */
export const atOnce = (apply) => () => apply().then(toast, (error) => toast(error.message));
