subdir('probed')
subdir('puppet')
subdir('self-checking')

guest_tests = executable(
  'guest-tests',
  'access.c',
  'alerts.c',
  'capabilities.c',
  'every-function.c',
  'faults.c',
  'groups.c',
  'jit.c',
  'probes.c',
  'pt-capture.c',
  'pt-settings.c',
  'runtimes.c',
  'service.c',
  'support/guest.c',
  'support/probes.c',
  'support/puppet.c',
  'support/receiver.c',
  'support/scene-stream.c',
  'support/stall.c',
  'support/stream.c',
  'support/unit.c',
  'trail.c',
  'triggers.c',
  'units.c',
  'verdicts.c',
  'workers.c',
  '../system/history-rights.c',
  '../system/history.c',
  '../system/sampling.c',
  '../system/verdict.c',
  '../system/waiting.c',
  meson.project_source_root() / 'client/decode/pt/pt-instruction.c',
  dependencies: [support, zydis, cc.find_library('ipt')],
  c_args: '-DBIN_DIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
  override_options: test_options,
)

guest_files = [puppet, dynamic_puppet, scene_library, trail_scenes, prefork, probed, self_checking]
guest_files += history_programs
guest_files += trail_programs['trail-scenes-sites']
guest_files += go_programs['bank-go']

# boot.sh has the time limit.
foreach version : ['6.1', '6.12']
  test(
    'guest-' + version,
    find_program('run.sh'),
    args: [meson.project_build_root(), version, ptgen, guest_tests, guest_files],
    depends: [ptctl, pttrace_alerts, pttraced, pttrace_worker],
    suite: 'guest',
    timeout: 0,
    is_parallel: false,
  )
endforeach
