# For `promtool test rules`. Each check lists every alert that fires at that minute.
rule_files: [../../../deploy/chart/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: an idle leader, its standby and a takeover are quiet
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x20 stale}
      - {series: 'walfeed_pipeline_info{job="j", instance="b", name="shop"}', values: 1x60}
      - {series: 'walfeed_leader{job="j", instance="a"}', values: 1x20 stale}
      - {series: 'walfeed_healthy{job="j", instance="a"}', values: 1x20 stale}
      - {series: 'walfeed_leader{job="j", instance="b"}', values: 0x21 1x38}
      - {series: 'walfeed_healthy{job="j", instance="b"}', values: 1x60}
      - {series: 'walfeed_slot_lag_seconds{job="j", instance="b"}', values: 2x60}
      - {series: 'walfeed_slot_invalidated{job="j", instance="b"}', values: 0x60}
      - {series: 'walfeed_dead_letters_total{job="j", instance="b"}', values: 0x60}
      - {series: 'walfeed_backfills{job="j", instance="b"}', values: 0x60}
      - {series: 'walfeed_backfill_rows_done{job="j", instance="b"}', values: 0x60}
    promql_expr_test:
      - eval_time: 19m
        expr: &firing count by (alertname, name) (ALERTS{alertstate="firing"})
      - eval_time: 25m
        expr: *firing
      - eval_time: 60m
        expr: *firing

  - name: a pipeline vanishes while another of its job runs
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x9 stale}
      - {series: 'walfeed_pipeline_info{job="j", instance="b", name="other"}', values: 1x60}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
      - eval_time: 13m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedDown", name="shop"}', value: 1}

  - name: a stop is one alert
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x60}
      - {series: 'walfeed_leader{job="j", instance="a"}', values: 0x60}
      - {series: 'walfeed_healthy{job="j", instance="a"}', values: 0x60}
      - {series: 'walfeed_phase{job="j", instance="a", phase="stopped"}', values: 1x60}
      - {series: 'walfeed_pipeline_info{job="j", instance="b", name="shop"}', values: 1x60}
      - {series: 'walfeed_leader{job="j", instance="b"}', values: 0x60}
      - {series: 'walfeed_healthy{job="j", instance="b"}', values: 1x60}
    promql_expr_test:
      - eval_time: 0m
        expr: *firing
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedStopped", name="shop"}', value: 1}
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedStopped", name="shop"}', value: 1}

  - name: a healthy standby and another pipeline hide no stall
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x60}
      - {series: 'walfeed_leader{job="j", instance="a"}', values: 1x60}
      - {series: 'walfeed_healthy{job="j", instance="a"}', values: 0x9 1x50}
      - {series: 'walfeed_pipeline_info{job="j", instance="b", name="shop"}', values: 1x60}
      - {series: 'walfeed_leader{job="j", instance="b"}', values: 0x60}
      - {series: 'walfeed_healthy{job="j", instance="b"}', values: 1x60}
      - {series: 'walfeed_pipeline_info{job="j", instance="c", name="other"}', values: 1x60}
      - {series: 'walfeed_leader{job="j", instance="c"}', values: 1x60}
      - {series: 'walfeed_healthy{job="j", instance="c"}', values: 1x60}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedNotStreaming", name="shop"}', value: 1}
      - eval_time: 10m
        expr: *firing

  - name: standbys alone are no pipeline
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x60}
      - {series: 'walfeed_leader{job="j", instance="a"}', values: 0x60}
      - {series: 'walfeed_healthy{job="j", instance="a"}', values: 1x60}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedNotStreaming", name="shop"}', value: 1}

  - name: a stopped standby wakes nobody
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x60}
      - {series: 'walfeed_leader{job="j", instance="a"}', values: 1x60}
      - {series: 'walfeed_healthy{job="j", instance="a"}', values: 1x60}
      - {series: 'walfeed_pipeline_info{job="j", instance="b", name="shop"}', values: 1x60}
      - {series: 'walfeed_leader{job="j", instance="b"}', values: 0x60}
      - {series: 'walfeed_healthy{job="j", instance="b"}', values: 0x60}
      - {series: 'walfeed_phase{job="j", instance="b", phase="stopped"}', values: 1x60}
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedStandbyUnhealthy", name="shop"}', value: 1}

  - name: the third restart, and only walfeed's
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x60}
      - {series: 'process_start_time_seconds{job="j", instance="a"}', values: 1 1 2 2 3 3 4x50}
      - {series: 'process_start_time_seconds{job="j", instance="z"}', values: 1+1x60}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedRestarting", name="shop"}', value: 1}
      - eval_time: 40m
        expr: *firing

  - name: lag grows
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x60}
      - {series: 'walfeed_slot_lag_seconds{job="j", instance="a"}', values: 0+60x60}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedLagging", name="shop"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: WalfeedLagging
        exp_alerts:
          - exp_labels: {job: j, name: shop, severity: warning}
            exp_annotations:
              summary: "shop is 20m 0s behind"
              runbook: docs/runbook.md#walfeedlagging

  - name: WAL piles up by 1 GiB a minute
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x60}
      - {series: 'walfeed_slot_retained_bytes{job="j", instance="a"}', values: 0+1073741824x60}
    promql_expr_test:
      - eval_time: 25m
        expr: *firing
      - eval_time: 26m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedRetainsWal", name="shop"}', value: 1}
    alert_rule_test:
      - eval_time: 30m
        alertname: WalfeedRetainsWal
        exp_alerts:
          - exp_labels: {job: j, name: shop, severity: warning}
            exp_annotations:
              summary: "The slot of shop keeps 30GiB of WAL on PostgreSQL's disk"
              runbook: docs/runbook.md#walfeedretainswal

  - name: the slot's room runs out fast
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x60}
      - {series: 'walfeed_slot_retained_bytes{job="j", instance="a"}', values: 0+20x50}
      - {series: 'walfeed_slot_safe_wal_bytes{job="j", instance="a"}', values: 1000-20x50}
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedSlotNearlyLost", name="shop"}', value: 1}

  - name: the slot's room runs out slowly
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x60}
      - {series: 'walfeed_slot_retained_bytes{job="j", instance="a"}', values: 700+1x60}
      - {series: 'walfeed_slot_safe_wal_bytes{job="j", instance="a"}', values: 300-1x60}
    promql_expr_test:
      - eval_time: 52m
        expr: *firing
      - eval_time: 53m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedSlotNearlyLost", name="shop"}', value: 1}

  - name: the slot is lost
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x60}
      - {series: 'walfeed_slot_invalidated{job="j", instance="a"}', values: 0x4 1x10}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedSlotLost", name="shop"}', value: 1}

  - name: one dead letter
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x90}
      - {series: 'walfeed_dead_letters_total{job="j", instance="a"}', values: 0x4 1x85}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedDeadLetters", name="shop"}', value: 1}
      - eval_time: 70m
        expr: *firing

  - name: a long snapshot comes to a halt
    interval: 1m
    input_series:
      - {series: 'walfeed_pipeline_info{job="j", instance="a", name="shop"}', values: 1x90}
      - {series: 'walfeed_backfills{job="j", instance="a"}', values: 1x90}
      - {series: 'walfeed_backfill_rows_done{job="j", instance="a"}', values: 0+10x40 400x50}
    promql_expr_test:
      - eval_time: 70m
        expr: *firing
      - eval_time: 76m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WalfeedSnapshotStuck", name="shop"}', value: 1}
