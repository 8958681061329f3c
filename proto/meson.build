proto_dependencies = [common, dependency('libxxhash')]
proto = declare_dependency(
  link_with: static_library(
    'proto',
    'manifest.c',
    'perf-record.c',
    dependencies: proto_dependencies,
  ),
  dependencies: proto_dependencies,
)
