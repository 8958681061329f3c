# Red Hat has libiberty's demangle.h in /usr/include, and Debian in a directory below it.
libiberty_headers = ['-idirafter', '/usr/include/libiberty']

symbols_dependencies = [
  proto,
  libelf,
  threads,
  zydis,
  cc.find_library('iberty', has_headers: 'demangle.h', header_args: libiberty_headers),
  dependency('libdebuginfod').partial_dependency(compile_args: true),  # Loaded on demand.
  dependency('libdw'),
  dependency('libisal'),
  dependency('liblzma'),
]
symbols = declare_dependency(
  link_with: static_library(
    'symbols',
    'address-space.c',
    'build-id.c',
    'debug-file.c',
    'debug-info.c',
    'debuginfod.c',
    'demangle.c',
    'dwarf-open.c',
    'eh-frame.c',
    'elf-symbols.c',
    'frame-guess.c',
    'frame-rule.c',
    'function-names.c',
    'function-table.c',
    'image.c',
    'inline-table.c',
    'kallsyms.c',
    'line-index.c',
    'line-program.c',
    'lookup.c',
    'machine.c',
    'perf-map.c',
    'perf-sample.c',
    'plt.c',
    'sites.c',
    'stack-join.c',
    'symbol.c',
    'unit-index.c',
    'unwind.c',
    c_args: libiberty_headers,
    implicit_include_directories: false,  # Our own demangle.h would hide libiberty's.
    dependencies: symbols_dependencies,
  ),
  dependencies: symbols_dependencies,
)
