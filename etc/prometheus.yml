# Prometheus, watching a service called shop and pttrace on the same host.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - prometheus-rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: shop
    static_configs:
      - targets: ["127.0.0.1:8080"]
    # Alertmanager picks the receiver by this label: the target's address, less its port.
    relabel_configs:
      - source_labels: [__address__]
        regex: '(.+):\d+'
        target_label: host

  - job_name: pttrace
    static_configs:
      - targets: ["127.0.0.1:9779"]
