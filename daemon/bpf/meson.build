clang = find_program('clang')
bpftool = find_program('bpftool', '/usr/sbin/bpftool')

# clang does not look for <asm/...> in Debian's directory for the architecture when it targets BPF.
bpf_arguments = ['-target', 'bpf', '-mcpu=v2', '-O2', '-g', '-Wall', '-Wextra']
bpf_arguments += '-Wno-missing-field-initializers'
bpf_arguments += ['-I', meson.project_source_root(), '-idirafter', '/usr/include/x86_64-linux-gnu']
bpf_arguments += ['-fdebug-prefix-map=@0@=.'.format(meson.project_source_root())]
if get_option('werror')
  bpf_arguments += '-Werror'
endif

skeletons = []
foreach name : ['history', 'probe']
  compiled = custom_target(
    input: name + '.bpf.c',
    output: name + '.full.o',
    depfile: name + '.d',
    command: [clang, bpf_arguments, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )

  # Linking drops the DWARF, and keeps the BTF that describes the maps.
  linked = custom_target(
    input: compiled,
    output: name + '.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
  )
  skeletons += custom_target(
    input: linked,
    output: name + '.skel.h',
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', name + '_bpf'],
    capture: true,
  )
endforeach
