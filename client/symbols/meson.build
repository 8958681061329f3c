decoding_sources += files(
  'debug-file.c',
  'debug-info.c',
  'debuginfod.c',
  'dwarf-open.c',
  'eh-frame.c',
  'frame-rule.c',
  'function-table.c',
  'image.c',
  'inline-table.c',
  'line-index.c',
  'perf-map.c',
  'plt.c',
  'symbol.c',
  'unit-index.c',
)
decoding_dependencies += [
  demangle,
  dependency('libdebuginfod').partial_dependency(compile_args: true),  # Loaded on demand.
  dependency('libdw'),
  dependency('libisal'),
  dependency('liblzma'),
]
