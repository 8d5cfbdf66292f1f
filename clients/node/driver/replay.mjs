// Replays COUNT events for the benchmarks, with the arguments bare|library ADDRESS COUNT. It prints the seconds since the
// opening response, and then waits for stdin to end, so that its memory can be read.
import { Feed } from "@outfeed/client";
import { FeedServiceClient, SubscribeRequest } from "@outfeed/client/feed-service";

const [client, address, count] = process.argv.slice(2);
const feed = new Feed({ addresses: [address] });
const batches = client === "bare" ? feed.client(FeedServiceClient).subscribe(SubscribeRequest.create()) : feed.subscribe();

let began;
let seen = 0n;
for await (const { events } of batches) {
  began ??= performance.now();
  for (const { id, entityId } of events) {
    seen++;
    if (id !== seen || entityId === "") {
      throw new Error(`event ${seen} has the id ${id} and the entity ${entityId}`);
    }
  }
  if (seen >= BigInt(count)) {
    break;
  }
}
console.log(`${(performance.now() - began) / 1000} s`);
await process.stdin.toArray();
process.exit();
