# promtool test rules deploy/monitoring/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a worker that is catching up raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="stitch", instance="a"}', values: 1x80}
      - {series: 'stitch_stalled_tasks{instance="a"}', values: 0x80}
      - {series: 'stitch_lag_records{stage="decode", partition="0"}', values: 900000-10000x80}
      - {series: 'stitch_lag_records{stage="profile", partition="0"}', values: 2x80}
      - {series: 'stitch_lag_records{stage="match", partition="0"}', values: 0x80}
      - {series: 'stitch_lag_records{stage="graph", partition="0"}', values: 1x80}
      - {series: 'stitch_click_to_merge_seconds_bucket{le="1"}', values: 0+100x80}
      - {series: 'stitch_click_to_merge_seconds_bucket{le="30"}', values: 0+100x80}
      - {series: 'stitch_click_to_merge_seconds_bucket{le="+Inf"}', values: 0+100x80}
      - {series: 'stitch_clicks_total{outcome="accepted"}', values: 0+1000x80}
      - {series: 'stitch_rejects_total{reason="not JSON"}', values: 0+10x80}
      - {series: 'stitch_events_total{type="merge"}', values: 0+100x80}
      - {series: 'stitch_events_total{type="split"}', values: 0+10x80}
      - {series: 'process_resident_memory_bytes{job="stitch", instance="a"}', values: 1000000000x80}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: []

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="stitch", instance="a"}', values: 0x80}
      - {series: 'stitch_stalled_tasks{instance="b"}', values: 1x80}
      - {series: 'stitch_lag_records{stage="decode", partition="0"}', values: 0+1000x80}
      - {series: 'stitch_lag_records{stage="profile", partition="0"}', values: 2x80}
      - {series: 'stitch_lag_records{stage="match", partition="0"}', values: 0x80}
      - {series: 'stitch_click_to_merge_seconds_bucket{le="1"}', values: 0+10x80}
      - {series: 'stitch_click_to_merge_seconds_bucket{le="30"}', values: 0+100x80}
      - {series: 'stitch_click_to_merge_seconds_bucket{le="+Inf"}', values: 0+100x80}
      - {series: 'stitch_clicks_total{outcome="accepted"}', values: 5000x80}
      - {series: 'stitch_rejects_total{reason="not JSON"}', values: 0+10x80}
      - {series: 'stitch_events_total{type="merge"}', values: 0+100x80}
      - {series: 'stitch_events_total{type="split"}', values: 0+90x80}
      - {series: 'process_resident_memory_bytes{job="stitch", instance="a"}', values: 3500000000x80}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="StitchWorkerDown"}', value: 1}
          - {labels: '{alertname="StitchStageMissing"}', value: 1}
          - {labels: '{alertname="StitchStalled"}', value: 1}
          - {labels: '{alertname="StitchFallingBehind"}', value: 1}
          - {labels: '{alertname="StitchSlowMerges"}', value: 1}
          - {labels: '{alertname="StitchNoClicks"}', value: 1}
          - {labels: '{alertname="StitchManyRejects"}', value: 1}
          - {labels: '{alertname="StitchManySplits"}', value: 1}
          - {labels: '{alertname="StitchMemoryHigh"}', value: 1}
