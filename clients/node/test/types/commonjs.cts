// This must compile against the built package. It is never run.
import { Feed } from "@outfeed/client";
import type { EventServiceServer } from "@outfeed/client/event-service";

export async function firstId(feed: Feed): Promise<bigint | undefined> {
  const { value } = await feed.subscribe({ types: ["order"] }).next();
  return value?.events[0]?.id;
}

export const getEvent: EventServiceServer["getEvent"] = (call) => call.request.id satisfies bigint;
