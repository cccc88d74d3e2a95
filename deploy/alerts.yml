groups:
  - name: geocluster
    rules:
      - alert: GeoClusterDown
        expr: up{job="geocluster"} == 0 or absent(up{job="geocluster"})
        for: 1m
        labels: {severity: critical}
        annotations: {summary: A server does not answer.}

      - alert: GeoClusterIndexUnavailable
        expr: geocluster_index_failures > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: An index will not load. GET /index says why; roll it back or build it again.}

      - alert: GeoClusterErrors
        expr: increase(geocluster_errors_total{code=~"internal_error|device_error|disk_full"}[5m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Requests are failing with {{ $labels.code }}."}

      - alert: GeoClusterOverloaded
        expr: >
          sum by (instance) (rate(geocluster_errors_total{code=~"overloaded|deadline_exceeded"}[5m]))
          / sum by (instance) (rate(geocluster_request_seconds_count{route="/query"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Over 1% of queries are shed. Add a replica.}

      - alert: GeoClusterQueueing
        expr: histogram_quantile(0.99, rate(geocluster_queue_wait_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Over 1% of queries wait 100 ms for the engine.}

      - alert: GeoClusterJobStuck
        expr: max(geocluster_oldest_job_seconds) > 7200
        labels: {severity: warning}
        annotations: {summary: An upload has waited two hours. Check that a worker is running.}

      - alert: GeoClusterRedisDown
        expr: geocluster_redis_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Redis does not answer. Replicas and workers are polling the models folder.}
