symbols_dependencies = [
  common,
  libelf,
  threads,
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
  dependency('libdebuginfod').partial_dependency(compile_args: true),  # Loaded on demand.
  dependency('libdw'),
  dependency('libisal'),
  dependency('liblzma'),
]
symbols = declare_dependency(
  link_with: static_library(
    'symbols',
    'debug-file.c',
    'debug-info.c',
    'debuginfod.c',
    'demangle.c',
    'dwarf-open.c',
    'eh-frame.c',
    'elf-symbols.c',
    'frame-rule.c',
    'function-table.c',
    'image.c',
    'inline-table.c',
    'line-index.c',
    'perf-map.c',
    'plt.c',
    'symbol.c',
    'unit-index.c',
    dependencies: symbols_dependencies,
  ),
  dependencies: symbols_dependencies,
)
