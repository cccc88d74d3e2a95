# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a healthy server raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="geocluster"}', values: 1x30}
      - {series: 'geocluster_errors_total{code="invalid_input"}', values: 0+50x30}
      - {series: 'geocluster_errors_total{code="overloaded"}', values: 0+1x30}
      - {series: 'geocluster_request_seconds_count{route="/query"}', values: 0+1000x30}
      - {series: geocluster_index_failures, values: 0x30}
      - {series: geocluster_redis_up, values: 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: each kind of trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="geocluster"}', values: 0x30}
      - {series: 'geocluster_errors_total{code="disk_full"}', values: 0+1x30}
      - {series: 'geocluster_errors_total{code="overloaded"}', values: 0+50x30}
      - {series: 'geocluster_request_seconds_count{route="/query"}', values: 0+1000x30}
      - {series: 'geocluster_queue_wait_seconds_bucket{le="0.1"}', values: 0+900x30}
      - {series: 'geocluster_queue_wait_seconds_bucket{le="1.0"}', values: 0+1000x30}
      - {series: 'geocluster_queue_wait_seconds_bucket{le="+Inf"}', values: 0+1000x30}
      - {series: geocluster_index_failures, values: 1x30}
      - {series: geocluster_oldest_job_seconds, values: 7000+60x30}
      - {series: geocluster_redis_up, values: 0x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 20m
        exp_samples: [{value: 7}]
