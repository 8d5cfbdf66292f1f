/** Waits for the time to pass, for the signal, or for a call of the function that `listen` is given. */
export function pause(ms: number, signal: AbortSignal, listen?: (wake: () => void) => void): Promise<void> {
  if (signal.aborted) {
    return Promise.resolve();
  }
  return new Promise((resolve) => {
    const timer = setTimeout(wake, ms);
    function wake(): void {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    }
    signal.addEventListener("abort", wake);
    listen?.(wake);
  });
}

/** Runs a task that never fails, with pauses between. The function that it returns stops that, and waits for the task. */
export function repeat(ms: number, task: () => void | Promise<void>): () => Promise<void> {
  const stop = new AbortController();
  const ended = (async () => {
    while (!stop.signal.aborted) {
      await task();
      await pause(ms, stop.signal);
    }
  })();
  return () => {
    stop.abort();
    return ended;
  };
}

const FIRST_PAUSE_MS = 100;

/** Pauses that double, with jitter. */
export class Backoff {
  private ms = FIRST_PAUSE_MS;

  constructor(private readonly longestMs: number) {}

  next(): number {
    const ms = Math.min(this.ms, this.longestMs);
    this.ms = 2 * ms;
    return Math.ceil(ms * (1 - Math.random() / 4));
  }

  reset(): void {
    this.ms = FIRST_PAUSE_MS;
  }
}
