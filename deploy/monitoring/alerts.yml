groups:
  - name: visitor-stitch
    rules:
      - alert: StitchWorkerDown
        expr: up{job="stitch"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its log's last line says why it ended."

      - alert: StitchStageMissing
        expr: >-
          absent(stitch_lag_records{stage="decode"}) or absent(stitch_lag_records{stage="profile"})
          or absent(stitch_lag_records{stage="match"}) or absent(stitch_lag_records{stage="graph"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No worker reports on {{ $labels.stage }}, so the feed stands still. Check Kafka and --stages."

      - alert: StitchStalled
        expr: stitch_stalled_tasks > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has work and makes no progress. Its /readyz and its log say why."

      - alert: StitchFallingBehind
        expr: >-
          sum by (stage) (max by (stage, partition) (stitch_lag_records)) > 1000
          and sum by (stage) (max by (stage, partition) (stitch_lag_records))
          >= sum by (stage) (max by (stage, partition) (stitch_lag_records offset 10m))
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The backlog of {{ $labels.stage }} is not shrinking. Kafka keeps it for 7 days."

      - alert: StitchSlowMerges
        expr: histogram_quantile(0.99, sum by (le) (rate(stitch_click_to_merge_seconds_bucket[10m]))) > 10
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: One merge in 100 takes over 10 s from its click. See which stage lags.

      - alert: StitchNoClicks
        expr: sum(rate(stitch_clicks_total[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No click was processed for an hour. Check the producer of the input topic.

      - alert: StitchManyRejects
        expr: sum(rate(stitch_rejects_total[15m])) > 0.05 * sum(rate(stitch_clicks_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of records are rejected. The rejected topic has each, with its reason.

      - alert: StitchManySplits
        expr: >-
          sum(increase(stitch_events_total{type="split"}[1h])) > 100
          and sum(increase(stitch_events_total{type="split"}[1h]))
          > 0.5 * sum(increase(stitch_events_total{type="merge"}[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Identities are coming apart. Look for a new model, or a tracker that sends other fields.

      # Sized for the 4 GiB of deploy/kubernetes.
      - alert: StitchMemoryHigh
        expr: process_resident_memory_bytes{job="stitch"} > 3 * 1024 ^ 3
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 3 GiB of memory. Give it more, or add workers."
