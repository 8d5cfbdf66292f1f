# Prometheus alert rules for Outfeed; see monitoring.md. Every replica reports what it reads from the
# shared database, so those rules take the maximum.
groups:
  - name: outfeed
    rules:
      - alert: OutfeedConsumerBehind
        expr: max by (job, feed, consumer, owner) (outfeed_consumer_lag_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Consumer {{ $labels.consumer }} of {{ $labels.feed }} is more than 5 minutes behind."
      - alert: OutfeedConsumerStuck
        expr: max by (job, feed, consumer, owner) (outfeed_consumer_state{state="stuck"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Consumer {{ $labels.consumer }} of {{ $labels.feed }} is connected and makes no progress."
      - alert: OutfeedSinkStuck
        # An average, because a sink that keeps restarting is seen running now and then.
        expr: avg_over_time((sum by (job, instance, sink) (outfeed_sink_state{state=~"blocked|stopped|disconnected"}))[5m:15s]) > 0.8
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Sink {{ $labels.sink }} is not delivering."
      - alert: OutfeedSourceFailing
        expr: avg_over_time((sum by (job, instance, source) (outfeed_source_state{state=~"retrying|failed"}))[5m:15s]) > 0.5
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Source {{ $labels.source }} keeps failing."
      - alert: OutfeedEventsWaiting
        # The age counts from the append, so a long transaction's events are old for a moment.
        expr: max by (job, feed) (outfeed_waiting_age_seconds) > 60
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Committed events of {{ $labels.feed }} are not being numbered."
      - alert: OutfeedDatabaseDown
        expr: outfeed_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The database of {{ $labels.feed }} does not answer, so lag and waiting events are unknown."
      - alert: OutfeedTrackingBroken
        expr: max by (job, feed, type) (outfeed_tracked_broken) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Changes to {{ $labels.type }} are not captured."
      - alert: OutfeedDeadLetters
        expr: max by (job, consumer) (outfeed_dead_letters) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer }} has passed over events that it could not handle."
      - alert: OutfeedConfigOutdated
        expr: outfeed_config_outdated == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The configuration file of {{ $labels.instance }} is invalid or needs a restart."
