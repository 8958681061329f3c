subdir('puppet')

guest_tests = executable(
  'guest-tests',
  'access.c',
  'alerts.c',
  'capabilities.c',
  'faults.c',
  'jit.c',
  'pt-capture.c',
  'pt-settings.c',
  'service.c',
  'support/guest.c',
  'support/puppet.c',
  'support/stall.c',
  'support/stream.c',
  'trail.c',
  'triggers.c',
  'units.c',
  'workers.c',
  dependencies: [support, cc.find_library('ipt')],
  c_args: '-DBIN_DIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
)

test(
  'guest',
  find_program('run.sh'),
  args: [meson.project_build_root(), ptgen, guest_tests, puppet, dynamic_puppet, scene_library, trail_scenes, prefork],
  depends: [ptctl, pttrace_alerts, pttraced],
  suite: 'guest',
  timeout: 1000,
  is_parallel: false,
)
