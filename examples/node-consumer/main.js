// Prints each event with its entity's current state, and continues where the last run stopped.
//
//   npm ci && node main.js 127.0.0.1:7070 cursor.txt [TYPE]...
import { readFile, rename, writeFile } from "node:fs/promises";
import { promisify } from "node:util";
import { subscribe } from "./subscribe.js";

const [address = "127.0.0.1:7070", cursorFile = "cursor.txt", ...entityTypes] = process.argv.slice(2);
const print = promisify(process.stdout.write.bind(process.stdout));

// Your work goes here. After a crash the last batch can come again.
async function handle(events) {
  const lines = events.map(({ id, eventType, entityType, entityId, state }) =>
    // state.json stays text, because JSON.parse would round its large numbers.
    JSON.stringify({ id, eventType, entityType, entityId, state: state.json || state.status }) + "\n");
  await print(lines.join(""));
}

async function loadCursor() {
  try {
    return (await readFile(cursorFile, "utf8")).trim();
  } catch (error) {
    if (error.code !== "ENOENT") throw error;
  }
}

// The rename means that a crash leaves the old cursor or the new one, never a part.
async function storeCursor(cursor) {
  await writeFile(`${cursorFile}.new`, cursor, { flush: true });
  await rename(`${cursorFile}.new`, cursorFile);
}

try {
  // The stream reads up to 16 responses ahead, so their size decides the memory used.
  const request = { filter: { entityTypes }, cursor: await loadCursor(), includeState: true, maxBatchEvents: 250 };
  for await (const { events, cursor } of subscribe(address, request, process.env.OUTFEED_TOKEN)) {
    await handle(events);
    await storeCursor(cursor);
  }
} catch (error) {
  console.error(`stopped: ${error.metadata?.get("outfeed-reason")[0] ?? "ERROR"}: ${error.details ?? error.message}`);
  process.exitCode = 1;
}
