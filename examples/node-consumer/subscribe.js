import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const contract = fileURLToPath(new URL("../../proto/outfeed/v1/feed_service.proto", import.meta.url));
// Ids are 64-bit, and a Number would round them. Compare them with BigInt(id).
const definition = protoLoader.loadSync(contract, { longs: String, enums: String, defaults: true });
const { FeedService } = grpc.loadPackageDefinition(definition).outfeed.v1;

// Whether asking again would get the same answer. Any other failure is an outage.
function refused({ code, details }, served) {
  // gRPC gives a proxy's error page or reset a code that a server could have sent, such as UNIMPLEMENTED for a 404.
  if (/^Received (HTTP status code|RST_STREAM)/.test(details)) return false;
  if (code === grpc.status.UNIMPLEMENTED) return !served; // Envoy says so while it has no route.
  return !["UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED", "CANCELLED", "ABORTED", "INTERNAL", "UNKNOWN"].includes(grpc.status[code]);
}

/**
 * Yields the responses to a SubscribeRequest, and resumes after the last one whenever the connection fails.
 * It throws if resuming cannot help, as when the cursor has expired.
 *
 * It reads only when the caller asks for the next response, so a slow caller slows the server.
 */
export async function* subscribe(address, request, token) {
  const metadata = new grpc.Metadata();
  if (token) metadata.set("authorization", `Bearer ${token}`);
  const patience = 3 * (request.heartbeatMillis ?? 5000);

  for (let served = false; ; ) {
    // Each attempt has a connection of its own: the last one may be dead without having been closed.
    const client = new FeedService(address, grpc.credentials.createInsecure(), { "grpc.use_local_subchannel_pool": 1 });
    const call = client.Subscribe(request, metadata);
    call.on("error", () => {}); // The loop reports errors; this takes the one that cancel() causes after it.
    let silent = false;
    const watch = () => setTimeout(() => { silent = true; call.cancel(); }, patience);
    let watchdog = watch();
    try {
      // call.on("data") would not wait for the caller, and would pile the whole history up in memory.
      for await (const response of call) {
        clearTimeout(watchdog); // The caller's time is not the server's silence.
        served = true;
        yield response;
        request = resumed(request, response);
        watchdog = watch();
      }
      return; // The request had a bound, and the stream has reached it.
    } catch (error) {
      if (!silent && refused(error, served)) throw error;
      console.error(`reconnecting: ${silent ? "no heartbeat" : error.message}`);
    } finally {
      clearTimeout(watchdog);
      call.cancel();
      client.close();
    }
    await sleep(500 + 500 * Math.random());
  }
}

// A request has one start, and the cursor replaces whichever it had.
function resumed({ afterId, fromNow, ...request }, { cursor }) {
  return { ...request, cursor };
}
