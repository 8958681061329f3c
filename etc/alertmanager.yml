# Alertmanager, passing alerts labelled pttrace="record" to the host that they are about.
templates: [page-link.tmpl]

route:
  receiver: people
  routes:
    # Each host has a route like this one, and a receiver, unless it polls for its alerts.
    - matchers: ['pttrace="record"', 'host="127.0.0.1"']
      receiver: pttrace-127.0.0.1
      # Each alert on its own and at once: the incident may not last.
      group_by: ["..."]
      group_wait: 0s
      continue: true
    - receiver: people

receivers:
  # Add your mail, chat or pager here. The template links to the pages of upload-page.sh.
  - name: people
    #slack_configs:
    #  - api_url: https://chat.example.org/hook
    #    text: '{{ template "pttrace.pages" . }}'

  - name: pttrace-127.0.0.1
    webhook_configs:
      - url: http://127.0.0.1:9779/alerts
        send_resolved: false
        http_config:
          authorization:
            credentials_file: /etc/prometheus/pttrace.token
