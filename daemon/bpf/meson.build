clang = find_program('clang')
bpftool = find_program('bpftool', '/usr/sbin/bpftool')

# clang does not look for <asm/...> in Debian's directory for the architecture when it targets BPF.
bpf_arguments = ['-target', 'bpf', '-mcpu=v2', '-O2', '-g', '-Wall', '-Wextra']
bpf_arguments += ['-I', meson.project_source_root(), '-idirafter', '/usr/include/x86_64-linux-gnu']
bpf_arguments += ['-fdebug-prefix-map=@0@=.'.format(meson.project_source_root())]
if get_option('werror')
  bpf_arguments += '-Werror'
endif

probe_object = custom_target(
  input: 'probe.bpf.c',
  output: 'probe.full.o',
  depfile: 'probe.d',
  command: [clang, bpf_arguments, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
)

# Linking drops the DWARF, and keeps the BTF that describes the maps.
probe_linked = custom_target(
  input: probe_object,
  output: 'probe.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
)
probe_skeleton = custom_target(
  input: probe_linked,
  output: 'probe.skel.h',
  command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'probe_bpf'],
  capture: true,
)
