executable(
  'demo-server',
  'server.c',
  dependencies: threads,
  override_options: ['b_sanitize=none', 'optimization=2', 'debug=true'],
)
