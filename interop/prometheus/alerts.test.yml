# For `promtool test rules`: every alert fires for the sick service, and none for the well one.
rule_files: [../../deploy/grafana/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'riband_calls_total{instance="a",service="sick",outcome="refused"}', values: 0+100x20 }
      - { series: 'riband_failed_calls_total{instance="a",service="sick",reason="shed"}', values: 0+10x20 }
      - { series: 'riband_failed_calls_total{instance="a",service="sick",reason="budget_empty"}', values: 0+10x20 }
      - { series: 'riband_attempts_total{instance="a",service="sick",address="x",outcome="connect"}', values: 0+10x20 }
      - { series: 'riband_instances{instance="a",service="sick",state="in_service"}', values: 0x20 }
      - { series: 'riband_breaker_state{instance="a",service="sick",state="closed"}', values: 0x20 }
      - { series: 'riband_discovery_failing{instance="a",service="sick"}', values: 1x20 }
      - { series: 'riband_calls_total{instance="a",service="well",outcome="2xx"}', values: 0+100x20 }
      - { series: 'riband_failed_calls_total{instance="a",service="well",reason="not_repeatable"}', values: 0+1x20 }
      - { series: 'riband_failed_calls_total{instance="a",service="well",reason="budget_empty"}', values: 5x20 }
      - { series: 'riband_attempts_total{instance="a",service="well",address="y",outcome="4xx"}', values: 0+100x20 }
      - { series: 'riband_instances{instance="a",service="well",state="in_service"}', values: 2x20 }
      - { series: 'riband_breaker_state{instance="a",service="well",state="closed"}', values: 1x20 }
      - { series: 'riband_discovery_failing{instance="a",service="well"}', values: 0x20 }
    promql_expr_test:
      - expr: count by (service) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{service="sick"}', value: 7 }]
