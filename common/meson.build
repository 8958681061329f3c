common_dependencies = [json_c, libelf]
common = declare_dependency(
  link_with: static_library(
    'common',
    'array.c',
    'error.c',
    include_directories: top,
    dependencies: common_dependencies,
  ),
  include_directories: top,
  dependencies: common_dependencies,
)
