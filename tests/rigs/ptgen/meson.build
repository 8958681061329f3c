# QEMU loads the plugin, and has no sanitizer runtime to offer it.
ptgen_plugin = shared_module(
  'ptgen-plugin',
  'packets.c',
  'plugin.c',
  'spool.c',
  'tracer.c',
  meson.project_source_root() / 'common/array.c',
  include_directories: top,
  dependencies: [libipt, zydis, threads],
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=2'],
  c_args: '-fno-sanitize=all',
  link_args: '-fno-sanitize=all',
)

ptgen = executable(
  'ptgen',
  'cpus.c',
  'main.c',
  'perf-data.c',
  'recording.c',
  'run.c',
  'spool.c',
  c_args: [
    '-DPTGEN_PLUGIN="@0@"'.format(ptgen_plugin.full_path()),
    '-DPTGEN_QEMU="@0@"'.format(meson.project_source_root() / 'build/qemu-user/qemu-x86_64'),
  ],
  link_depends: ptgen_plugin,
  dependencies: [decoding, libipt],
)
