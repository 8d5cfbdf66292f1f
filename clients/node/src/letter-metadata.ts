// A dead letter's metadata column, which also holds its event's changes, or the mark of erasure. The Go packages
// internal/changes and internal/erased define the form.
import type { Event } from "./generated/outfeed/v1/feed_service.js";

const ERASED = '{"outfeed.erased":null}';
const CHANGES = "outfeed:changes";

interface Changes {
  changed?: [string][] | null;
  previous?: string;
}

type Stored = Pick<Event, "metadata" | "erased" | "changed" | "previous">;

export function writeMetadata({ metadata, erased, changed, previous }: Stored): string {
  if (erased) {
    return ERASED;
  }
  const members = new Map<string, string | Changes>(metadata);
  if (changed.length > 0 || previous !== "") {
    members.set(CHANGES, { changed: changed.map((column) => [column]), previous });
  }
  return JSON.stringify(Object.fromEntries(members));
}

export function readMetadata(text: string): Stored {
  const stored: Stored = { metadata: new Map(), erased: text === ERASED, changed: [], previous: "" };
  const members = JSON.parse(text) as Record<string, string | Changes | null> | null;
  for (const [key, value] of Object.entries(members ?? {})) {
    if (typeof value === "string") {
      stored.metadata.set(key, value);
    } else if (key === CHANGES) {
      stored.changed = value?.changed?.flat() ?? [];
      stored.previous = value?.previous ?? "";
    }
  }
  return stored;
}
