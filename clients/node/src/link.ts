import { InterceptingCall, type ChannelCredentials, type Client, type ClientOptions, type Interceptor } from "@grpc/grpc-js";
import { FeedServiceClient } from "./generated/outfeed/v1/feed_service.js";
import type { Settings } from "./settings.js";

export type ClientClass<C extends Client> = new (address: string, credentials: ChannelCredentials, options?: ClientOptions) => C;

/** One reader's connection to one replica at a time. */
export class Link {
  /** Some replica has opened a subscription. */
  hasAnswered = false;
  private open: FeedServiceClient | undefined;
  private failures = 0;

  constructor(readonly settings: Settings) {}

  get address(): string {
    const { addresses } = this.settings;
    return addresses[this.failures % addresses.length] ?? "";
  }

  client(): FeedServiceClient {
    this.open ??= this.dial(FeedServiceClient);
    return this.open;
  }

  /** Makes a client of the present address, which the caller closes. */
  dial<C extends Client>(Class: ClientClass<C>, options: ClientOptions = {}): C {
    const { credentials, token } = this.settings;
    return new Class(`dns:${this.address}`, credentials, {
      "grpc.use_local_subchannel_pool": 1, // A shared pool would hand a dead socket to the next client.
      "grpc.service_config_disable_resolution": 1,
      "grpc.enable_retries": 0,
      "grpc.enable_channelz": 0,
      "grpc-node.flow_control_window": 1 << 20,
      ...options,
      interceptors: [...(token === "" ? [] : [authorize(token)]), ...(options.interceptors ?? [])],
    });
  }

  /** Gives up a client, whose socket may be dead, and turns to the next address. */
  leave(failed: FeedServiceClient): void {
    if (failed === this.open) {
      this.close();
      this.failures++;
    }
  }

  close(): void {
    this.open?.close();
    this.open = undefined;
  }
}

function authorize(token: string): Interceptor {
  return (options, next) =>
    new InterceptingCall(next(options), {
      start(metadata, listener, start) {
        metadata.set("authorization", `Bearer ${token}`);
        start(metadata, listener);
      },
    });
}
