package io.outfeed.spring;

import io.outfeed.client.ConsumerStatus;
import io.outfeed.client.FeedConsumer;
import java.time.Duration;
import java.util.Map;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;

/** Is down once a listener has stopped by itself, or has been failing for a while. */
record OutfeedHealth(OutfeedListeners listeners, Duration downAfter) implements HealthIndicator {
  @Override
  public Health health() {
    Health.Builder health = Health.up();
    for (FeedConsumer consumer : listeners.consumers()) {
      ConsumerStatus status = consumer.status();
      boolean failing = status.phase() == ConsumerStatus.Phase.STOPPED || status.failingFor().compareTo(downAfter) > 0;
      if (failing && listeners.isRunning()) {
        health.down();
      }
      health.withDetail(consumer.name(),
          Map.of("phase", status.phase(), "checkpoint", status.checkpoint(), "lag", status.lag(), "error", status.error()));
    }
    return health.build();
  }
}
