# shellcheck shell=bash
cat >alertmanager <<'END'
{"version": "4", "status": "firing", "alerts": [{"status": "firing", "annotations": {},
 "labels": {"alertname": "Slow", "job": "shop", "pid": "42", "unit": "shop", "session": "shop"},
 "startsAt": "2024-03-01T10:00:00.25Z", "fingerprint": "0123456789abcdef"}]}
END
cat >listing <<'END'
[{"status": {"state": "active", "silencedBy": []}, "labels": {"host": "web-1", "cgroup": "/a"},
  "annotations": {"summary": "Slow \u00e9", "count": 3}, "generatorURL": "http://prometheus/graph",
  "startsAt": "2024-03-01T10:00:00.250Z", "fingerprint": "0123456789abcdef"},
 {"status": {"state": "suppressed"}, "startsAt": "2024-03-01T10:00:01Z", "fingerprint": "01"}]
END
cat >grafana <<'END'
{"version": "1", "orgId": 1, "alerts": [{"status": "resolved", "values": {"A": 1.5},
 "labels": {"pid": "7"}, "startsAt": "2024-03-01T12:00:00+02:00"}]}
END
