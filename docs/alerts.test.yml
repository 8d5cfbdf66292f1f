# promtool test rules docs/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'outfeed_consumer_lag_seconds{feed="f", consumer="late", instance="a"}', values: "0+60x20" }
      - { series: 'outfeed_consumer_lag_seconds{feed="f", consumer="late", instance="b"}', values: "0+60x20" }
      - { series: 'outfeed_consumer_lag_seconds{feed="f", consumer="prompt", instance="a"}', values: "2+0x20" }
      - { series: 'outfeed_sink_state{sink="stuck", state="blocked"}', values: "0 0 0 0 0 1 1 1 1 1 1 1 0 1 1 1" }
      - { series: 'outfeed_sink_state{sink="stuck", state="disconnected"}', values: "0 0 0 0 0 0 0 0 0 0 0 0 1 0 0 0" }
      - { series: 'outfeed_sink_state{sink="spare", state="standby"}', values: "1+0x20" }
      - { series: 'outfeed_sink_state{sink="spare", state="blocked"}', values: "0+0x20" }
      - { series: 'outfeed_waiting_age_seconds{feed="f"}', values: "0 900 0 0 0 0+60x10" }
      - { series: 'outfeed_config_outdated{instance="a"}', values: "1+0x20" }
      - { series: 'outfeed_config_outdated{instance="b"}', values: "1 1 0+0x18" }
    alert_rule_test:
      - eval_time: 14m
        alertname: OutfeedConfigOutdated
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: The configuration file of a is invalid or needs a restart. }
      - { eval_time: 6m, alertname: OutfeedConsumerBehind }
      - { eval_time: 6m, alertname: OutfeedSinkStuck }
      - { eval_time: 3m, alertname: OutfeedEventsWaiting }
      - eval_time: 14m
        alertname: OutfeedConsumerBehind
        exp_alerts:
          - exp_labels: { severity: warning, feed: f, consumer: late }
            exp_annotations: { summary: Consumer late of f is more than 5 minutes behind. }
      - eval_time: 14m
        alertname: OutfeedSinkStuck
        exp_alerts:
          - exp_labels: { severity: critical, sink: stuck }
            exp_annotations: { summary: Sink stuck is not delivering. }
      - eval_time: 14m
        alertname: OutfeedEventsWaiting
        exp_alerts:
          - exp_labels: { severity: critical, feed: f }
            exp_annotations: { summary: Committed events of f are not being numbered. }
