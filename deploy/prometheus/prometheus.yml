# Scrapes the three systemd units at the addresses of the example configs.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# AnchordDown needs job names that start with "anchord-".
scrape_configs:
  - job_name: anchord-log
    static_configs: [{targets: ["127.0.0.1:9463"]}]
  - job_name: anchord-witness
    static_configs: [{targets: ["127.0.0.1:8081"]}]
  - job_name: anchord-monitor
    static_configs: [{targets: ["127.0.0.1:9464"]}]
