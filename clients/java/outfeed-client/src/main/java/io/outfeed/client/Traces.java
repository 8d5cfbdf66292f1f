package io.outfeed.client;

import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.Context;
import io.opentelemetry.context.propagation.TextMapGetter;
import java.util.HashMap;
import java.util.Map;

/** Carries OpenTelemetry's trace context in an event's metadata. */
final class Traces {
  private static final TextMapGetter<Map<String, String>> GETTER = new TextMapGetter<>() {
    @Override
    @SuppressWarnings("deprecation") // The older versions that an application may bring require it.
    public Iterable<String> keys(Map<String, String> metadata) {
      return metadata.keySet();
    }

    @Override
    public String get(Map<String, String> metadata, String key) {
      return metadata.get(key);
    }
  };

  private Traces() {}

  /** Adds the current span's context, unless the metadata has one of its own. */
  static Map<String, String> inject(Map<String, String> metadata) {
    if (metadata.containsKey("traceparent")) {
      return metadata;
    }
    var traced = new HashMap<String, String>();
    W3CTraceContextPropagator.getInstance().inject(Context.current(), traced, Map::put);
    traced.putAll(metadata);
    return traced;
  }

  static Context extract(Map<String, String> metadata) {
    return W3CTraceContextPropagator.getInstance().extract(Context.current(), metadata, GETTER);
  }
}
