# Prometheus rules for any scrape configuration.
#
# Every rule takes its pipeline's name from walfeed_pipeline_info, which is also where the chart narrows
# the rule to its own release.
groups:
  - name: walfeed
    rules:
      # This forgets a pipeline after a day. The chart knows which ones there are, and names them instead.
      - alert: WalfeedDown
        expr: |
          max by (namespace, job, name) (max_over_time(walfeed_pipeline_info[1d]))
          unless max by (namespace, job, name) (walfeed_pipeline_info)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.name }} answers, so nothing watches its slot"
          runbook: docs/runbook.md#walfeeddown

      - alert: WalfeedStopped
        expr: |
          max by (namespace, job, name) (
            walfeed_pipeline_info * on (job, instance) group_left () walfeed_phase{phase="stopped"}
          ) == 1
          unless max by (namespace, job, name) (
            walfeed_pipeline_info * on (job, instance) group_left () walfeed_leader
          ) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} waits for an operator. `walfeed status` gives the cause and the fix"
          runbook: docs/runbook.md#walfeedstopped

      - alert: WalfeedNotStreaming
        expr: |
          max by (namespace, job, name) (
            walfeed_pipeline_info * on (job, instance) group_left () (walfeed_leader * walfeed_healthy)
          ) == 0
          unless on (namespace, job, name) ALERTS{alertname="WalfeedStopped", alertstate="firing"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} has no healthy leader. /healthz gives the cause"
          runbook: docs/runbook.md#walfeednotstreaming

      - alert: WalfeedStandbyUnhealthy
        expr: |
          max by (namespace, job, name, instance) (
            walfeed_pipeline_info * on (job, instance) group_left () walfeed_healthy
          ) == 0
          and on (namespace, job, name) (
            walfeed_pipeline_info * on (job, instance) group_left () (walfeed_leader * walfeed_healthy)
          ) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} streams, but {{ $labels.instance }} could not take over"
          runbook: docs/runbook.md#walfeedstandbyunhealthy

      - alert: WalfeedRestarting
        expr: |
          max by (namespace, job, name) (
            max_over_time(walfeed_pipeline_info[30m])
            * on (job, instance) group_left () changes(process_start_time_seconds[30m])
          ) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} restarted {{ $value }} times in 30 minutes. It may be out of memory"
          runbook: docs/runbook.md#walfeedrestarting

      - alert: WalfeedLagging
        expr: |
          max by (namespace, job, name) (
            walfeed_pipeline_info * on (job, instance) group_left () walfeed_slot_lag_seconds
          ) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is {{ $value | humanizeDuration }} behind"
          runbook: docs/runbook.md#walfeedlagging

      - alert: WalfeedRetainsWal
        expr: |
          max by (namespace, job, name) (
            walfeed_pipeline_info * on (job, instance) group_left () walfeed_slot_retained_bytes
          ) > 10 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The slot of {{ $labels.name }} keeps {{ $value | humanize1024 }}B of WAL on PostgreSQL's disk"
          runbook: docs/runbook.md#walfeedretainswal

      # Under a quarter of the room is left, or under three quarters with an hour to go at this rate.
      - alert: WalfeedSlotNearlyLost
        expr: |
          min by (namespace, job, name) (
            walfeed_pipeline_info * on (job, instance) group_left () (
              walfeed_slot_safe_wal_bytes < walfeed_slot_retained_bytes / 3
              or (
                walfeed_slot_safe_wal_bytes < walfeed_slot_retained_bytes * 3
                and predict_linear(walfeed_slot_safe_wal_bytes[15m], 3600) < 0
              )
            )
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.name }} may be lost after {{ $value | humanize1024 }}B more of WAL"
          runbook: docs/runbook.md#walfeedslotnearlylost

      - alert: WalfeedSlotLost
        expr: |
          max by (namespace, job, name) (
            walfeed_pipeline_info * on (job, instance) group_left () walfeed_slot_invalidated
          ) == 1
        labels: {severity: critical}
        annotations:
          summary: "PostgreSQL has given up the slot of {{ $labels.name }}, so its topics have a gap"
          runbook: docs/runbook.md#walfeedslotlost

      - alert: WalfeedDeadLetters
        expr: |
          sum by (namespace, job, name) (
            walfeed_pipeline_info * on (job, instance) group_left () increase(walfeed_dead_letters_total[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} sent events to its dead-letter topic in the last hour"
          runbook: docs/runbook.md#walfeeddeadletters

      - alert: WalfeedSnapshotStuck
        expr: |
          max by (namespace, job, name) (
            walfeed_pipeline_info * on (job, instance) group_left ()
            (walfeed_backfills > 0 and changes(walfeed_backfill_rows_done[5m]) == 0)
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} has tables to read, and has read no row for 30 minutes"
          runbook: docs/runbook.md#walfeedsnapshotstuck
