groups:
  - name: anchord
    rules:
      - alert: AnchordDown
        expr: up{job=~"anchord-.+"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The program does not answer.

  - name: anchord-log
    rules:
      - alert: AnchordLogHalted
        expr: anchord_halted == 1
        labels: {severity: critical}
        annotations:
          summary: The log signs nothing until its operator acts.

      # An idle log publishes nothing unless it has witnesses.
      - alert: AnchordCheckpointStale
        expr: time() - anchord_checkpoint_timestamp_seconds > 60 and on (job, instance) anchord_witness_up
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The log has no fresh checkpoint, so verdicts are UNKNOWN.

      - alert: AnchordLookupsBehind
        expr: anchord_sealed_size < anchord_checkpoint_size offset 2m
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Lookups do not cover what the log has acknowledged.

      - alert: AnchordServerErrors
        expr: sum without (route, status) (rate(anchord_http_errors_total{status=~"5.."}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The log keeps failing requests.

      - alert: AnchordThrottling
        expr: sum without (route, status) (rate(anchord_http_errors_total{status="429"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Submitters keep being turned away, so their evidence may be late.

      # Not anchord_witness_up: of several front ends, only the one that publishes asks the witnesses.
      - alert: AnchordWitnessFailing
        expr: sum without (instance) (rate(anchord_witness_failures_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A witness keeps failing to cosign.

  - name: anchord-witness
    rules:
      - alert: AnchordWitnessSawFork
        expr: anchord_witness_server_forks_total{proved="true"} > 0
        labels: {severity: critical}
        annotations:
          summary: A log has signed two histories.

      - alert: AnchordWitnessCannotWrite
        expr: rate(anchord_witness_server_requests_total{code="503"}[2m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The witness cannot store checkpoints, and needs a restart.

  - name: anchord-monitor
    rules:
      - alert: AnchordLogMisbehaved
        expr: anchord_monitor_log_faults > 0
        labels: {severity: critical}
        annotations:
          summary: The monitor has caught the log misbehaving.

      # A kind's series begins at 1, which increase() alone would miss.
      - alert: AnchordFailFinding
        expr: |
          increase(anchord_monitor_alerts_total{verdict="FAIL"}[15m]) > 0
          or (anchord_monitor_alerts_total{verdict="FAIL"} unless anchord_monitor_alerts_total offset 15m)
        labels: {severity: critical}
        annotations:
          summary: The monitor has raised a new FAIL.

      - alert: AnchordMonitorCheckFailing
        expr: anchord_monitor_check_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: One of the monitor's checks keeps not passing.

      - alert: AnchordMonitorStuck
        expr: time() - anchord_monitor_round_timestamp_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: The monitor has finished no round for 15 minutes.
