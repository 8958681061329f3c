builds = {
  'go': ['mixture.go', [find_program('go'), 'build']],
  'rust': [
    'mixture.rs',
    [find_program('rustc'), '--edition=2021', '-Copt-level=3', '-Ctarget-cpu=x86-64-v3', '-Cstrip=debuginfo'],
  ],
}
foreach compiler : ['gcc', 'clang']
  foreach level, flags : {'O0': [], 'O2': [], 'O3': ['-march=x86-64-v3']}
    builds += {f'@compiler@-@level@': ['mixture.c', [find_program(compiler), f'-@level@', flags]]}
  endforeach
endforeach

self_checking = []
foreach name, recipe : builds
  self_checking += custom_target(
    input: recipe[0],
    output: [f'mixture-@name@', f'mixture-@name@.functions'],
    command: [find_program('build.sh'), '@INPUT@', '@OUTPUT0@', recipe[1]],
    env: {
      'GO111MODULE': 'off',
      'GOCACHE': meson.project_build_root() / 'tests/rigs/varlink-client/cache',
    },
    build_by_default: true,
  )
endforeach

# Only there to have it linted.
static_library('mixture', 'mixture.c', c_args: '-Wno-missing-prototypes', override_options: program_options)
