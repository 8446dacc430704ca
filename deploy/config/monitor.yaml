# /etc/anchord/monitor.yaml: the monitor's trust file.
log:
  # A copy of the log's policy file, from a source that you trust.
  policy: log.policy
  max_age: 1m
  max_delay: 10m

# The public keys of your runtimes.
lease_keys: []
sweep_keys: []
