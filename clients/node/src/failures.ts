// What a failure of gRPC or of the database means.
import { inspect } from "node:util";
import { Metadata, status, type ServiceError } from "@grpc/grpc-js";
import { OutfeedError, SERVER_REASONS, type Reason } from "./errors.js";

/** The SQLSTATEs of a database that is away, read-only, busy or full. */
const TROUBLE = /^(08|25006|25P03|40|53|55P03|57|58|XX)/;
const MAX_CAUSES = 16;
const MAX_TEXT = 2000;

/** Returns the server's refusal, or nothing for an outage. */
export function refusal(failure: unknown, hasAnswered: boolean): OutfeedError | undefined {
  // gRPC gives a proxy's error page a code that a server could have sent. Only its words tell them apart.
  if (!isServiceError(failure) || failure.details.startsWith("Received HTTP status code")) {
    return undefined;
  }
  const byCode = reasonOf(failure.code, hasAnswered);
  if (byCode === undefined) {
    return undefined;
  }
  const [told] = failure.metadata.get("outfeed-reason");
  const reason = SERVER_REASONS.find((known) => known === told) ?? byCode;
  return new OutfeedError(reason, failure.details || `the server answered ${status[failure.code]}`, { cause: failure });
}

function isServiceError(failure: unknown): failure is ServiceError {
  return failure instanceof Error && "metadata" in failure && failure.metadata instanceof Metadata;
}

function reasonOf(code: status, hasAnswered: boolean): Reason | undefined {
  switch (code) {
    case status.INVALID_ARGUMENT:
    case status.FAILED_PRECONDITION:
    case status.OUT_OF_RANGE:
    case status.ALREADY_EXISTS:
    case status.NOT_FOUND:
    case status.DATA_LOSS:
      return "REJECTED";
    case status.UNAUTHENTICATED:
      return "UNAUTHENTICATED";
    case status.PERMISSION_DENIED:
      return "PERMISSION_DENIED";
    case status.UNIMPLEMENTED: // Envoy says this while it has no route.
      return hasAnswered ? undefined : "REJECTED";
    default:
      return undefined;
  }
}

/** The SQLSTATE of a failure, or of a cause that an ORM has wrapped. It is empty unless PostgreSQL has sent one. */
export function sqlState(failure: unknown): string {
  const found = causes(failure).find((cause) => cause instanceof Error && "severity" in cause);
  return found !== undefined && "code" in found ? String(found.code) : "";
}

/** Whether the database would have failed any other event too. */
export function isOutage(failure: unknown): boolean {
  return TROUBLE.test(sqlState(failure));
}

/** Names a failure and its causes, in text that fits a column and a report. */
export function describe(failure: unknown): string {
  const messages: string[] = [];
  for (const message of causes(failure).map(messageOf)) {
    if (!messages.some((earlier) => earlier.includes(message))) {
      messages.push(message.slice(0, MAX_TEXT / 2));
    }
  }
  return messages.join(": ").slice(0, MAX_TEXT).replaceAll("\0", "\uFFFD");
}

function messageOf(cause: unknown): string {
  if (cause instanceof AggregateError && cause.message === "") {
    return cause.errors.map(messageOf).join("; ");
  }
  if (cause instanceof Error) {
    return cause.message || cause.name;
  }
  return typeof cause === "string" ? cause : inspect(cause);
}

function causes(failure: unknown): unknown[] {
  const chain = [failure];
  for (let last = failure; last instanceof Error && last.cause !== undefined && chain.length < MAX_CAUSES; last = last.cause) {
    chain.push(last.cause);
  }
  return chain;
}
