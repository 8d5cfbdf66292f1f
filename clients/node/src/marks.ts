// A Go consumer with parallel handlers leaves marks after its cursor. The migration that adds groups describes them.
import { crc32 } from "node:zlib";
import { OutfeedError } from "./errors.js";
import type { FeedEvent } from "./event.js";

/** Says that the events up to id are handled, of one shard's entities. */
export interface Mark {
  count: number;
  index: number;
  id: bigint;
}

export function marksOf(cursor: string): Mark[] {
  return cursor.split(";").slice(1).map((text) => {
    const [, count, index, id] = /^([1-9]\d{0,8}):(\d{1,9}):(\d{1,18})$/.exec(text) ?? [];
    if (id === undefined) {
      throw new OutfeedError("CURSOR_INVALID", `the checkpoint's cursor has the garbled mark ${JSON.stringify(text)}`);
    }
    return { count: Number(count), index: Number(index), id: BigInt(id) };
  });
}

/** The text of the marks that lie beyond a position. */
export function marksBeyond(marks: readonly Mark[], position: bigint): string {
  return marks.filter(({ id }) => id > position).map(({ count, index, id }) => `;${count}:${index}:${id}`).join("");
}

export function covers({ count, index, id }: Mark, event: FeedEvent): boolean {
  return event.id <= id && crc32(`${event.entityType}\0${event.entityId}`) % count === index;
}
