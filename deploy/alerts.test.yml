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

  - name: busy edits, a replica just behind and one failed checkpoint raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="geocluster"}', values: 1x30}
      - {series: 'geocluster_edit_seconds_bucket{le="1.0"}', values: 0+995x30}
      - {series: 'geocluster_edit_seconds_bucket{le="2.0"}', values: 0+1000x30}
      - {series: 'geocluster_edit_seconds_bucket{le="+Inf"}', values: 0+1000x30}
      - {series: 'geocluster_replica_lag_seconds_bucket{le="5.0"}', values: 0+995x30}
      - {series: 'geocluster_replica_lag_seconds_bucket{le="7.0"}', values: 0+1000x30}
      - {series: 'geocluster_replica_lag_seconds_bucket{le="+Inf"}', values: 0+1000x30}
      - {series: 'geocluster_index_revision{index="roads",instance="a"}', values: 10+1000x30}
      - {series: 'geocluster_index_revision{index="roads",instance="b"}', values: 0+1000x30}
      - {series: 'geocluster_index_version{index="roads",instance="a"}', values: 1x30}
      - {series: 'geocluster_index_version{index="roads",instance="b"}', values: 1x30}
      - {series: 'geocluster_log_bytes{index="roads"}', values: 70x30}
      - {series: 'geocluster_log_bytes_limit', values: 100x30}
      - {series: 'geocluster_upkeep_failures_total', values: 0x16 1x14}
      - {series: 'geocluster_errors_total{code="overloaded"}', values: 0+5x30}
      - {series: 'geocluster_request_seconds_count{route="/query"}', values: 0+10x30}
      - {series: 'geocluster_request_seconds_count{route="/index/{name}/shapes"}', values: 0+1000x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: revisions of different versions are not compared
    interval: 1m
    input_series:
      - {series: 'up{job="geocluster"}', values: 1x30}
      - {series: 'geocluster_index_revision{index="roads",instance="a"}', values: 900x17 0x13}
      - {series: 'geocluster_index_version{index="roads",instance="a"}', values: 1x17 2x13}
      - {series: 'geocluster_index_revision{index="rivers",instance="a"}', values: 900x30}
      - {series: 'geocluster_index_revision{index="rivers",instance="b"}', values: 5x30}
      - {series: 'geocluster_index_version{index="rivers",instance="a"}', values: 1x30}
      - {series: 'geocluster_index_version{index="rivers",instance="b"}', values: 2x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: each kind of trouble with edits raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="geocluster"}', values: 1x30}
      - {series: 'geocluster_edit_seconds_bucket{le="1.0"}', values: 0+980x30}
      - {series: 'geocluster_edit_seconds_bucket{le="2.0"}', values: 0+1000x30}
      - {series: 'geocluster_edit_seconds_bucket{le="+Inf"}', values: 0+1000x30}
      - {series: 'geocluster_replica_lag_seconds_bucket{le="5.0"}', values: 0+980x30}
      - {series: 'geocluster_replica_lag_seconds_bucket{le="7.0"}', values: 0+1000x30}
      - {series: 'geocluster_replica_lag_seconds_bucket{le="+Inf"}', values: 0+1000x30}
      - {series: 'geocluster_index_revision{index="roads",instance="a"}', values: 0+1000x30}
      - {series: 'geocluster_index_revision{index="roads",instance="b"}', values: 500x30}
      - {series: 'geocluster_index_version{index="roads",instance="a"}', values: 1x30}
      - {series: 'geocluster_index_version{index="roads",instance="b"}', values: 1x30}
      - {series: 'geocluster_log_bytes{index="roads"}', values: 80x30}
      - {series: 'geocluster_log_bytes{index="rivers"}', values: 0x30}
      - {series: 'geocluster_log_bytes_limit', values: 100x30}
      - {series: 'geocluster_upkeep_failures_total', values: 0+30x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="GeoClusterEditsSlow"}', value: 1}
          - {labels: '{alertname="GeoClusterReplicaLag"}', value: 1}
          - {labels: '{alertname="GeoClusterReplicaBehind"}', value: 1}
          - {labels: '{alertname="GeoClusterLogFilling"}', value: 1}
          - {labels: '{alertname="GeoClusterUpkeepFailing"}', value: 1}
