import { createSecureContext } from "node:tls";
import { credentials, type ChannelCredentials } from "@grpc/grpc-js";
import { checkInteger, checkKeys, checkText, checkTexts } from "./check.js";

/** Takes the failures that are retried. `console`, pino and winston all fit. */
export interface Logger {
  warn(message: string): void;
  error(message: string): void;
}

/** Each but the passphrase is the content of a PEM file. */
export interface TlsOptions {
  /** The authorities to trust, in place of Node's. */
  ca?: string | Buffer | undefined;
  /** The client's certificate, for mutual TLS. */
  cert?: string | Buffer | undefined;
  key?: string | Buffer | undefined;
  passphrase?: string | undefined;
}

export interface FeedOptions {
  /** HOST:PORT of each replica. A reader begins with the first, and turns to the next whenever one fails. */
  addresses: readonly string[];
  /** The bearer token. */
  token?: string | undefined;
  /** Turns TLS on. With `true`, it trusts what Node trusts. */
  tls?: boolean | TlsOptions | undefined;
  /** The longest that the producer stays silent, 5000 by default. After three times as long a reader reconnects. */
  heartbeatMs?: number | undefined;
  /** The longest pause before a retry, 5000 by default. Pauses double from 100. */
  maxBackoffMs?: number | undefined;
  /** `console` by default. */
  logger?: Logger | undefined;
}

/** Options that have been checked. */
export interface Settings {
  addresses: readonly string[];
  token: string;
  credentials: ChannelCredentials;
  heartbeatMs: number;
  /** How long a silent connection is trusted. */
  patienceMs: number;
  maxBackoffMs: number;
  logger: Logger;
}

export function settle(options: FeedOptions): Settings {
  checkKeys("the feed's options", options, ["addresses", "token", "tls", "heartbeatMs", "maxBackoffMs", "logger"]);
  const addresses = checkTexts("addresses", options.addresses).map(checkAddress);
  if (addresses.length === 0) {
    throw new TypeError("addresses is empty");
  }
  const token = checkText("token", options.token ?? "");
  if (/[^ -~]/.test(token)) {
    throw new TypeError("the token has a line break, or another character that is not printable ASCII");
  }
  const heartbeatMs = checkInteger("heartbeatMs", options.heartbeatMs ?? 5000, 50, 60_000);
  return {
    addresses,
    token,
    credentials: credentialsOf(options.tls ?? false),
    heartbeatMs,
    patienceMs: Math.max(3 * heartbeatMs, 1000),
    maxBackoffMs: checkInteger("maxBackoffMs", options.maxBackoffMs ?? 5000, 1, 3_600_000),
    logger: options.logger ?? console,
  };
}

function checkAddress(given: string): string {
  const address = given.trim();
  const port = Number(/^(?:[\w.-]+|\[[\da-fA-F:.]+\]):(\d+)$/.exec(address)?.[1] ?? 0);
  if (port < 1 || port > 65_535) {
    throw new TypeError(`the address ${JSON.stringify(given)} is not HOST:PORT`);
  }
  return address;
}

function credentialsOf(tls: boolean | TlsOptions): ChannelCredentials {
  if (tls === false) {
    return credentials.createInsecure();
  }
  if (tls === true) {
    return credentials.createFromSecureContext(createSecureContext());
  }
  checkKeys("tls", tls, ["ca", "cert", "key", "passphrase"]);
  if (tls.ca !== undefined && !String(tls.ca).includes("-----BEGIN")) {
    throw new TypeError("tls.ca has no PEM certificate; pass the content of the file, not its path");
  }
  return credentials.createFromSecureContext(createSecureContext(tls));
}
