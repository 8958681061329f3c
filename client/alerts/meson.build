alerts_dependencies = [control, threads]
alerts = declare_dependency(
  link_with: static_library(
    'alerts',
    'action.c',
    'backlog.c',
    'config.c',
    'dispatcher.c',
    'recent.c',
    'rule.c',
    'token.c',
    'webhook.c',
    dependencies: alerts_dependencies,
  ),
  dependencies: alerts_dependencies,
)

pttrace_alerts = executable(
  'pttrace-alerts',
  'connections.c',
  'http.c',
  'main.c',
  'metrics.c',
  dependencies: [alerts, microhttpd, dependency('libsystemd')],
  install: true,
)
