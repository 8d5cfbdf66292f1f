package io.outfeed.spring;

import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.outfeed.client.ConsumerStatus;
import java.util.function.ToDoubleFunction;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;

/**
 * Registers each listener's gauges. It is no MeterBinder, since those are bound while beans are still being made, and a
 * listener's bean may itself need the registry.
 */
record OutfeedMetrics(OutfeedListeners listeners, ObjectProvider<MeterRegistry> registries) implements SmartInitializingSingleton {
  @Override
  public void afterSingletonsInstantiated() {
    registries.ifAvailable(registry -> listeners.methods().forEach(method -> {
      gauge(method.name(), "lag", ConsumerStatus::lag).baseUnit("events").register(registry);
      gauge(method.name(), "delay", status -> status.delay().toMillis() / 1e3).baseUnit("seconds").register(registry);
      gauge(method.name(), "failing", status -> status.failingFor().toMillis() / 1e3).baseUnit("seconds").register(registry);
    }));
  }

  private Gauge.Builder<OutfeedListeners> gauge(String name, String figure, ToDoubleFunction<ConsumerStatus> read) {
    ToDoubleFunction<OutfeedListeners> value = all -> all.consumers().stream()
        .filter(consumer -> consumer.name().equals(name))
        .mapToDouble(consumer -> read.applyAsDouble(consumer.status()))
        .findAny()
        .orElse(Double.NaN);
    return Gauge.builder("outfeed.listener." + figure, listeners, value).tag("consumer", name);
  }
}
