common_dependencies = [dependency('inih'), json_c, libelf]
common = declare_dependency(
  link_with: static_library(
    'common',
    'array.c',
    'clock.c',
    'elf-symbols.c',
    'error.c',
    'io.c',
    'json.c',
    'labels.c',
    'listener.c',
    'options.c',
    'quantity.c',
    'schema.c',
    'settings.c',
    'text.c',
    include_directories: top,
    dependencies: common_dependencies,
  ),
  include_directories: top,
  dependencies: common_dependencies,
)

demangle_dependencies = [common, cc.find_library('iberty', has_headers: 'libiberty/demangle.h')]
demangle = declare_dependency(
  link_with: static_library('demangle', 'demangle.c', dependencies: demangle_dependencies),
  dependencies: demangle_dependencies,
)
