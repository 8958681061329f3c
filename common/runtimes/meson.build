runtimes = declare_dependency(
  link_with: static_library(
    'runtimes',
    'exports.c',
    'go/go.c',
    'go/layout.c',
    'go/versions.c',
    'python/code.c',
    'python/interleave.c',
    'python/python.c',
    'python/versions.c',
    'runtime.c',
    dependencies: symbols,
  ),
  dependencies: symbols,
)
