// Reads a dead letter's state anew, since that of its first attempt may be older than one that was applied since.
import { Metadata, type CallOptions } from "@grpc/grpc-js";
import { FeedEvent } from "./event.js";
import { StateStatus, SubscribeRequest, type FeedServiceClient, type State, type SubscribeResponse } from "./generated/outfeed/v1/feed_service.js";
import type { Link } from "./link.js";

export async function withCurrentState(link: Link, letter: FeedEvent): Promise<FeedEvent> {
  const options = { deadline: Date.now() + 2 * link.settings.patienceMs };
  const own = await ownState(link.client(), letter, options);
  const state = own?.status === StateStatus.STATE_STATUS_EVENT_NOT_FOUND ? await laterState(link.client(), letter, options) : own;
  if (state === undefined) {
    throw new Error("the feed has neither this event nor a later one of its entity");
  }
  return new FeedEvent({ ...letter.message, state });
}

function ownState(client: FeedServiceClient, letter: FeedEvent, options: CallOptions): Promise<State | undefined> {
  return new Promise((resolve, reject) => {
    client.getStates({ eventIds: [letter.id] }, new Metadata(), options, (failure, response) => {
      if (failure === null) {
        resolve(response.states[0]?.state);
      } else {
        reject(failure);
      }
    });
  });
}

/** Compaction may have left a newer event in the letter's place. */
async function laterState(client: FeedServiceClient, letter: FeedEvent, options: CallOptions): Promise<State | undefined> {
  const filter = { entityTypes: [letter.entityType], entityIds: [letter.entityId] };
  const request = SubscribeRequest.create({ filter, includeState: true, untilHead: true });
  let state: State | undefined;
  for await (const { events } of client.subscribe(request, options) as AsyncIterable<SubscribeResponse>) {
    state = events.findLast(({ id, tenantId }) => id >= letter.id && tenantId === letter.tenantId)?.state ?? state;
  }
  return state;
}
