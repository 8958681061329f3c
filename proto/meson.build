# The interface descriptions, as string literals.
descriptions = configuration_data()
foreach macro, interface : {
  'CONTROL_DESCRIPTION': 'io.pttrace.control',
  'SERVICE_DESCRIPTION': 'org.varlink.service',
}
  descriptions.set_quoted(macro, import('fs').read(interface + '.varlink').replace('\n', '\\n'))
endforeach
configure_file(output: 'descriptions.h', configuration: descriptions)

proto_dependencies = [common, dependency('libxxhash')]
proto = declare_dependency(
  link_with: static_library(
    'proto',
    'attach-options.c',
    'control.c',
    'history-file.c',
    'manifest.c',
    'mapping.c',
    'patch-sites.c',
    'perf-record.c',
    'stalls/rests.c',
    'stalls/roles.c',
    'stalls/samples.c',
    'stalls/stalls.c',
    'stalls/stretches.c',
    'trail.c',
    'trigger-spec.c',
    'varlink.c',
    'worker.c',
    dependencies: proto_dependencies,
  ),
  dependencies: proto_dependencies,
)
