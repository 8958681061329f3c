control = declare_dependency(
  link_with: static_library('control', 'client.c', dependencies: proto),
  dependencies: proto,
)
