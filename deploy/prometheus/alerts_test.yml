# Each alert must be quiet before its cause has lasted, and fire after.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="anchord-log"}', values: 1x10 0x10}
      - {series: 'up{job="other"}', values: 0x20}
    alert_rule_test:
      - {alertname: AnchordDown, eval_time: 12m}
      - alertname: AnchordDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, job: anchord-log}
            exp_annotations: {summary: "The program does not answer."}

  - interval: 1m
    input_series:
      - {series: 'anchord_halted', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: AnchordLogHalted, eval_time: 10m}
      - alertname: AnchordLogHalted
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The log signs nothing until its operator acts."}

  - interval: 1m
    input_series:
      - {series: 'anchord_checkpoint_timestamp_seconds', values: 0+60x10 600x10}
      - {series: 'anchord_witness_up{witness="a"}', values: 1x10 0x10}
      - {series: 'anchord_checkpoint_timestamp_seconds{instance="unwitnessed"}', values: 0x20}
    alert_rule_test:
      - {alertname: AnchordCheckpointStale, eval_time: 12m}
      - alertname: AnchordCheckpointStale
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The log has no fresh checkpoint, so verdicts are UNKNOWN."}

  - interval: 1m
    input_series:
      - {series: 'anchord_checkpoint_size', values: 100+100x20}
      - {series: 'anchord_sealed_size', values: 90+100x10 1090x10}
    alert_rule_test:
      - {alertname: AnchordLookupsBehind, eval_time: 14m}
      - alertname: AnchordLookupsBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Lookups do not cover what the log has acknowledged."}

  - interval: 1m
    input_series:
      - {series: 'anchord_http_errors_total{status="503"}', values: 1x10 2+1x10}
      - {series: 'anchord_http_errors_total{status="404"}', values: 0+9x20}
    alert_rule_test:
      - {alertname: AnchordServerErrors, eval_time: 15m}
      - alertname: AnchordServerErrors
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The log keeps failing requests."}

  - interval: 1m
    input_series:
      - {series: 'anchord_http_errors_total{status="429"}', values: 1x10 2+1x10}
    alert_rule_test:
      - {alertname: AnchordThrottling, eval_time: 15m}
      - alertname: AnchordThrottling
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Submitters keep being turned away, so their evidence may be late."}

  - interval: 1m
    input_series:
      - {series: 'anchord_witness_failures_total{instance="log",witness="a"}', values: 0 4 8x8 12+4x10}
      - {series: 'anchord_witness_failures_total{instance="log-2",witness="a"}', values: 0x20}
      - {series: 'anchord_witness_failures_total{instance="log",witness="b"}', values: 3x20}
    alert_rule_test:
      - {alertname: AnchordWitnessFailing, eval_time: 15m}
      - alertname: AnchordWitnessFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, witness: a}
            exp_annotations: {summary: "A witness keeps failing to cosign."}

  - interval: 1m
    input_series:
      - {series: 'anchord_witness_server_forks_total{proved="true"}', values: 0x10 1x10}
      - {series: 'anchord_witness_server_forks_total{proved="false"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: AnchordWitnessSawFork, eval_time: 10m}
      - alertname: AnchordWitnessSawFork
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, proved: "true"}
            exp_annotations: {summary: "A log has signed two histories."}

  - interval: 1m
    input_series:
      - {series: 'anchord_witness_server_requests_total{code="503"}', values: _x11 1+4x10}
      - {series: 'anchord_witness_server_requests_total{code="200"}', values: 0+4x20}
    alert_rule_test:
      - {alertname: AnchordWitnessCannotWrite, eval_time: 13m}
      - alertname: AnchordWitnessCannotWrite
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, code: "503"}
            exp_annotations: {summary: "The witness cannot store checkpoints, and needs a restart."}

  - interval: 1m
    input_series:
      - {series: 'anchord_monitor_log_faults', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: AnchordLogMisbehaved, eval_time: 10m}
      - alertname: AnchordLogMisbehaved
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The monitor has caught the log misbehaving."}

  - interval: 1m
    input_series:
      - {series: 'anchord_monitor_alerts_total{kind="fork",verdict="FAIL"}', values: _x11 1x28 2x10}
      - {series: 'anchord_monitor_alerts_total{kind="new state",verdict="PASS"}', values: 1+1x50}
    alert_rule_test:
      - {alertname: AnchordFailFinding, eval_time: 30m}
      - alertname: AnchordFailFinding
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, kind: fork, verdict: FAIL}
            exp_annotations: {summary: "The monitor has raised a new FAIL."}
      - alertname: AnchordFailFinding
        eval_time: 41m
        exp_alerts:
          - exp_labels: {severity: critical, kind: fork, verdict: FAIL}
            exp_annotations: {summary: "The monitor has raised a new FAIL."}

  - interval: 1m
    input_series:
      - {series: 'anchord_monitor_check_failing{check="quorum"}', values: _x11 1x10}
    alert_rule_test:
      - {alertname: AnchordMonitorCheckFailing, eval_time: 15m}
      - alertname: AnchordMonitorCheckFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, check: quorum}
            exp_annotations: {summary: "One of the monitor's checks keeps not passing."}

  - interval: 1m
    input_series:
      - {series: 'anchord_monitor_round_timestamp_seconds', values: 0+60x10 600x20}
    alert_rule_test:
      - {alertname: AnchordMonitorStuck, eval_time: 25m}
      - alertname: AnchordMonitorStuck
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The monitor has finished no round for 15 minutes."}
