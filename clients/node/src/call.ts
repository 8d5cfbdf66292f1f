import type { ClientReadableStream } from "@grpc/grpc-js";
import { FeedServiceService, SubscribeResponse, type FeedServiceClient, type SubscribeRequest } from "./generated/outfeed/v1/feed_service.js";
import { pause } from "./time.js";

/** One call of Subscribe. gRPC reads 16 responses ahead, so they wait as bytes, which take a tenth of the memory. */
export class Call {
  /** The size of the last response. */
  bytes = 0;
  responses = 0;
  /** Counts only the time spent waiting for the producer, so that a slow caller cannot set the watchdog off. */
  silentMs = 0;
  private readonly stream: ClientReadableStream<Buffer>;
  private end: Error | undefined;
  private wake: (() => void) | undefined;

  constructor(
    readonly client: FeedServiceClient,
    request: SubscribeRequest,
  ) {
    const { path, requestSerialize } = FeedServiceService.subscribe;
    const ended = (cause: Error): void => {
      this.end ??= cause;
      this.wake?.();
    };
    this.stream = client.makeServerStreamRequest(path, requestSerialize, (bytes) => bytes, request);
    this.stream.on("readable", () => this.wake?.());
    this.stream.on("error", ended);
    this.stream.on("end", () => {
      ended(new Error("the producer ended the stream"));
    });
  }

  /** Returns nothing if no response came in time, and throws once the stream has ended. */
  async poll(ms: number, signal: AbortSignal): Promise<SubscribeResponse | undefined> {
    const ready = this.read();
    if (ready !== undefined) {
      return ready;
    }
    const began = performance.now();
    await pause(ms, signal, (wake) => {
      this.wake = wake;
    });
    this.silentMs += performance.now() - began;
    return this.read();
  }

  cancel(): void {
    this.stream.cancel();
  }

  private read(): SubscribeResponse | undefined {
    const bytes = this.stream.read() as Buffer | null;
    if (bytes !== null) {
      this.bytes = bytes.length;
      this.responses++;
      this.silentMs = 0;
      return SubscribeResponse.decode(bytes);
    }
    if (this.end !== undefined) {
      throw this.end;
    }
    return undefined;
  }
}
