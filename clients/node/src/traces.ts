// Carries OpenTelemetry's trace context in an event's metadata, as W3C Trace Context.
import { context, createTraceState, isSpanContextValid, trace } from "@opentelemetry/api";

const TRACEPARENT = /^(?!ff)[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})(?:-|$)/;

/** Adds the active span's context, unless the metadata has one of its own. */
export function withTrace(metadata: ReadonlyMap<string, string>): ReadonlyMap<string, string> {
  const span = trace.getSpanContext(context.active());
  if (span === undefined || !isSpanContextValid(span) || metadata.has("traceparent")) {
    return metadata;
  }
  const traced = new Map(metadata);
  traced.set("traceparent", `00-${span.traceId}-${span.spanId}-${span.traceFlags.toString(16).padStart(2, "0")}`);
  const state = span.traceState?.serialize() ?? "";
  if (state !== "") {
    traced.set("tracestate", state);
  }
  return traced;
}

/** Runs work in the context that the metadata carries. */
export function inTrace<T>(metadata: ReadonlyMap<string, string>, work: () => T): T {
  const found = TRACEPARENT.exec(metadata.get("traceparent") ?? "");
  if (found === null) {
    return work();
  }
  const [, traceId = "", spanId = "", flags = ""] = found;
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- Its successor is in the SDK, which an application may lack.
  const traceState = createTraceState(metadata.get("tracestate"));
  const span = { traceId, spanId, traceFlags: parseInt(flags, 16), traceState, isRemote: true };
  return context.with(trace.setSpanContext(context.active(), span), work);
}
