alerts_dependencies = [control, threads]
alerts = declare_dependency(
  link_with: static_library(
    'alerts',
    'action.c',
    'alert.c',
    'backlog.c',
    'batch.c',
    'config.c',
    'details.c',
    'dispatcher.c',
    'firings.c',
    'handled.c',
    'recent.c',
    'rule.c',
    'token.c',
    dependencies: alerts_dependencies,
  ),
  dependencies: alerts_dependencies,
)

libcurl = dependency('libcurl', version: '>= 7.87')
pttrace_alerts = executable(
  'pttrace-alerts',
  'alertmanager.c',
  'connections.c',
  'http.c',
  'main.c',
  'metrics.c',
  'pem.c',
  'poller.c',
  dependencies: [alerts, libcurl, microhttpd, dependency('libsystemd')],
  install: true,
)
