demo_options = ['b_sanitize=none', 'optimization=2', 'debug=true']

executable(
  'demo-server',
  'server.c',
  include_directories: top,
  dependencies: threads,
  override_options: demo_options,
)

executable(
  'demo-trail',
  'server.c',
  c_args: '-finstrument-functions',
  include_directories: top,
  link_with: [pttrail_hooks, pttrail],
  dependencies: threads,
  override_options: demo_options,
)
