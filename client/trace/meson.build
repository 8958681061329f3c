decoding_sources += files(
  'call-path.c',
  'history-names.c',
  'runtime-frames.c',
  'history.c',
  'name-notes.c',
  'progress.c',
  'switched-off.c',
  'trace.c',
  'wall-clock.c',
)
decoding_sources += custom_target(
  'syscall-names',
  output: 'syscall-names.h',
  command: [find_program('syscall-names.sh'), meson.get_compiler('c').cmd_array()],
  capture: true,
)
