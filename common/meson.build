common = declare_dependency(
  link_with: static_library(
    'common',
    'array.c',
    'clock.c',
    'completion.c',
    'error.c',
    'io.c',
    'json.c',
    'labels.c',
    'listener.c',
    'near-names.c',
    'options.c',
    'quantity.c',
    'schema.c',
    'settings.c',
    'text.c',
    include_directories: top,
    dependencies: json_c,
  ),
  include_directories: top,
  dependencies: json_c,
)

subdir('symbols')
