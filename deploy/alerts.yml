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
          / sum by (instance) (rate(geocluster_request_seconds_count{route=~"/query|.*/shapes.*"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Over 1% of queries and edits are shed. Add a replica unless a log of edits is full.}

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

      - alert: GeoClusterEditsSlow
        expr: histogram_quantile(0.99, rate(geocluster_edit_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Over 1% of edits take a second. Check how long the disk takes to sync.}

      - alert: GeoClusterReplicaLag
        expr: histogram_quantile(0.99, rate(geocluster_replica_lag_seconds_bucket[5m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Over 1% of other servers' edits take five seconds to be served here. Check the clocks too.}

      # A replica that follows nothing reports no lag. Revisions start again with each version.
      - alert: GeoClusterReplicaBehind
        expr: >
          geocluster_index_revision < on (index) group_left max by (index) (geocluster_index_revision offset 1m)
          and on (index) min by (index) (geocluster_index_version) == max by (index) (geocluster_index_version)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A server lacks edits to {{ $labels.index }} that another had a minute ago."}

      # A checkpoint is due at half of the limit, at the latest.
      - alert: GeoClusterLogFilling
        expr: max by (index) (geocluster_log_bytes / ignoring (index) group_left geocluster_log_bytes_limit) > 0.75
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Edits to {{ $labels.index }} will soon be refused. Look for failed checkpoints or a stuck upload.

      - alert: GeoClusterUpkeepFailing
        expr: increase(geocluster_upkeep_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Expiries or compactions keep failing. The server's log says why.}
