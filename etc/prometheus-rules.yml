groups:
  - name: shop
    rules:
      # Both keep the labels job and host, which lead to the session and to its machine.
      - alert: LatencySpike
        expr: |
          histogram_quantile(0.999,
            sum by (job, host, le) (rate(http_request_duration_seconds_bucket[2m]))) > 0.5
        labels:
          pttrace: record
        annotations:
          summary: Some requests to {{ $labels.job }} took over 500 ms.

      - alert: SlowRequests
        expr: |
          sum by (job, host) (rate(http_request_duration_seconds_sum[1m]))
            / sum by (job, host) (rate(http_request_duration_seconds_count[1m])) > 0.02
        for: 30s
        labels:
          pttrace: record
        annotations:
          summary: Requests to {{ $labels.job }} take over 20 ms on average.

  - name: pttrace
    rules:
      - alert: FlightRecorderDown
        expr: pttrace_up == 0 or up{job="pttrace"} == 0
        for: 5m
        annotations:
          summary: Alerts for {{ $labels.instance }} leave no recordings.
