# Programs to be traced. They are built the same in every configuration, and never sanitized.
program_options = ['b_sanitize=none', 'optimization=2', 'debug=true']

executable('branches', 'branches.c', dependencies: threads, override_options: program_options)
executable('jit', 'jit.c', override_options: program_options)
executable('known-calls', 'known-calls.c', override_options: program_options)
foreach name, arguments : {'direct': [], 'detour': ['-DDETOUR']}
  shared_module(
    'branches-' + name,
    'branches-plugin.c',
    c_args: arguments,
    link_args: '-Wl,-Ttext-segment=0x50000000',  # QEMU reuses an address only when asked to.
    override_options: program_options,
  )
endforeach
executable(
  'shapes',
  'shapes.S',
  link_args: ['-nostdlib', '-static', '-Wl,--entry=0x401000'],
  pie: false,
  override_options: program_options + ['b_pie=false'],
)
executable(
  'kernel',
  'kernel.S',
  link_args: ['-nostdlib', '-static', '-Wl,--entry=0,-Ttext=0xffffffff81000000,--build-id=none'],
  pie: false,
  override_options: program_options + ['b_pie=false'],
)
executable('shop', 'shop.c', include_directories: top, override_options: program_options)
executable('nesting', 'nesting.c', override_options: program_options)
foreach name, arguments : {
  'stacks': ['-fomit-frame-pointer'],
  'stacks-O0': ['-O0'],
  'stacks-fp': ['-fno-omit-frame-pointer', '-momit-leaf-frame-pointer'],
  'stacks-no-cfi': ['-O0', '-g0', '-fno-asynchronous-unwind-tables'],
}
  executable(
    name,
    'stacks.c',
    c_args: arguments + ['-fno-optimize-sibling-calls'],
    link_args: '-Wl,-z,lazy',
    dependencies: threads,
    override_options: program_options,
  )
endforeach
# Each call keeps its frame. These run in the guest too.
history_programs = []
foreach name : ['crashes', 'family', 'fleet', 'outage', 'waits']
  history_programs += executable(
    name,
    name + '.c',
    c_args: '-fno-optimize-sibling-calls',
    dependencies: threads,
    include_directories: top,
    override_options: program_options,
  )
endforeach
custom_target(
  input: 'panics.rs',
  output: 'panics-rust',
  command: [find_program('rustc'), '-g', '-O', '-o', '@OUTPUT@', '@INPUT@'],
  build_by_default: true,
)
# Nested classes land beside these. The option lets Ledger use Unsafe without a warning.
custom_target(
  input: ['Laps.java', 'Ledger.java'],
  output: ['Laps.class', 'Ledger.class'],
  command: [
    find_program('/usr/lib/jvm/default-java/bin/javac'),
    ['-XDignore.symbol.file', '-d', '@OUTDIR@', '@INPUT@'],
  ],
  build_by_default: true,
)
executable(
  'tiny',
  'tiny.c',
  c_args: ['-fno-stack-protector', '-fno-optimize-sibling-calls'],
  link_args: ['-nostdlib', '-static', '-Wl,--entry=begin', '-Wl,-z,noseparate-code'],
  pie: false,
  override_options: program_options + ['b_pie=false'],
)
executable(
  'puppet',
  'puppet.c',
  include_directories: top,
  dependencies: threads,
  override_options: program_options,
)
foreach name : ['first', 'other']
  shared_module(
    'puppet-' + name,
    'puppet-plugin.c',
    c_args: '-DPLUGIN_WORK=work_of_' + name,
    include_directories: top,
    override_options: program_options,
  )
endforeach
foreach name, arguments : {
  'detours': ['-Wl,-z,lazy'],
  'detours-now': ['-Wl,-z,now'],
  'detours-no-plt': ['-fno-plt'],
  'detours-retpoline': ['-DRETPOLINE', '-fcf-protection=none'],
}
  for_linker = arguments[0].startswith('-Wl')
  executable(
    name,
    'detours.c',
    c_args: ['-Wno-missing-prototypes'] + (for_linker ? [] : arguments),
    link_args: for_linker ? arguments : [],
    override_options: program_options,
  )
endforeach
add_languages('cpp', native: false)
executable('detours-c++', 'detours.cc', override_options: program_options)
executable('incidents', 'incidents.c', dependencies: threads, override_options: program_options)
executable('incidents-c++', 'incidents.cc', override_options: program_options)
go_programs = {}
foreach name, flags : {
  'bank-go': [],
  'bank-go-no-dwarf': ['-ldflags=-w'],
  'bank-go-pie': ['-buildmode=pie'],
  'detours-go': [],
  'incidents-go': [],
  'laps-go': [],
  'panics-go': [],
}
  go_programs += {name: custom_target(
    input: name.split('-')[0] + '.go',
    output: name,
    command: [find_program('go'), 'build', flags, '-o', '@OUTPUT@', '@INPUT@'],
    env: {'GO111MODULE': 'off', 'GOCACHE': meson.project_build_root() / 'tests/rigs/varlink-client/cache'},
    build_by_default: true,
  )}
endforeach

# Tests build the trail programs as users do. The library is only there to have them linted.
trail_programs = {}
foreach name, recipe : {
  'orders': ['orders.c', cc.cmd_array()],
  'patched-clang': ['patched.cc', ['--sites', 'clang++', '-fcf-protection']],
  'patched-gcc': ['patched.cc', ['--sites', 'g++']],
  'trail-scenes': ['trail-scenes.c', cc.cmd_array()],
  'trail-scenes-sites': ['trail-scenes.c', ['--sites', 'gcc']],
}
  trail_programs += {name: custom_target(
    input: recipe[0],
    output: name,
    command: [
      find_program('with-pttrail.sh'),
      meson.project_build_root() / 'client/runtime',
      recipe[1],
      ['-O2', '-pthread', '@INPUT@', '-o', '@OUTPUT@'],
    ],
    depends: [pttrail, pttrail_hooks],
    depend_files: '../../client/runtime/flags/gcc-sites.sed',
    build_by_default: true,
  )}
endforeach
trail_scenes = trail_programs['trail-scenes']
static_library(
  'trail-programs',
  'orders.c',
  'trail-indirect.c',
  'trail-main.c',
  'trail-older.c',
  'trail-plugin.c',
  'trail-scenes.c',
  'trail-tour.c',
  c_args: '-DWORK=work',
  include_directories: '../../client/runtime',
  override_options: program_options,
)

prefork = executable('prefork', 'prefork.c')

executable('copied-text', 'copied-text.c', override_options: program_options)
executable('split-body', 'split-body.c', override_options: program_options)
executable('many-returns', 'many-returns.c', override_options: program_options)
executable(
  'coroutine',
  'coroutine.cc',
  implicit_include_directories: false, # Or a second build takes the program for <coroutine>.
  override_options: program_options + ['cpp_std=c++20'],
)
executable(
  'shared-python',
  'shared-python.c',
  dependencies: dependency('python3-embed'),
  override_options: program_options,
)
