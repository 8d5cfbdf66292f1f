// Requests. Addresses are relative, so the dashboard works under any prefix.

const tokenKey = "outfeed-token " + location.pathname;

// The token stays in this tab, and is never put in an address or a cookie.
export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (value) => sessionStorage.setItem(tokenKey, value),
  clear: () => sessionStorage.removeItem(tokenKey),
};

export function withQuery(path, parameters = {}) {
  const query = String(new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null)));
  return query ? `${path}?${query}` : path;
}

// request throws the problem that the server answers with, as an Error with its status and reason.
export async function request(path, parameters, { headers, ...options } = {}) {
  if (token.get()) headers = { ...headers, Authorization: "Bearer " + token.get() };
  const response = await fetch(withQuery("v1/" + path, parameters), { ...options, headers });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `the server answered ${response.status}`), { status: response.status, reason: problem.reason });
}

export const get = async (path, parameters, signal) => (await request(path, parameters, { signal })).json();

export const getText = async (path, signal) => (await request(path, {}, { signal })).text();

export const post = async (path, parameters) => (await request(path, parameters, { method: "POST" })).json();

// stream yields the messages of Server-Sent Events. EventSource itself cannot send a token.
export async function* stream(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done; ) {
    const frames = (rest + read.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      yield Object.fromEntries(frame.split("\n").map((line) => [line.split(":", 1)[0], line.slice(line.indexOf(":") + 2)]));
    }
  }
}

// repeat runs step now, and again a pause after each run, until the signal ends it. A tab in the
// background asks for nothing.
export async function repeat(pause, signal, step) {
  for (let first = true; !signal?.aborted; first = false) {
    if (first || !document.hidden) await step();
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
