# libpttrail goes into other people's programs, so it takes no sanitizer and no dependency.
runtime_options = {
  'include_directories': top,
  'gnu_symbol_visibility': 'hidden',
  'override_options': ['b_lto=false', 'b_sanitize=none', 'optimization=2'],
  'install': true,
  'install_tag': 'libpttrail',
}

runtime_sources = files(
  'api.c',
  'area.c',
  'file.c',
  'hot-path.S',
  'modules.c',
  'names.c',
  'ocaml5-calls.S',
  'ocaml5.c',
  'pace.c',
  'process.c',
  'ring-files.c',
  'side-call.S',
  'side-stack.c',
  'writer.c',
  '../../common/clock.c',
  '../../proto/patch-sites.c',
  '../../proto/trail.c',
)
pttrail = shared_library(
  'pttrail',
  'hooks.S',
  runtime_sources,
  version: '1.1.0',
  c_args: ['-fno-plt', '-mgeneral-regs-only'],
  link_args: ['-Wl,-z,nodelete', '-Wl,-z,now'],
  kwargs: runtime_options,
)
custom_target(
  'pttrail-archive',
  input: [pttrail.extract_objects('hooks.S'), pttrail.extract_objects(runtime_sources)],
  output: 'libpttrail.a',
  command: [find_program('archive.sh'), '@OUTPUT@', '@INPUT@'],
  install: true,
  install_dir: get_option('libdir'),
  install_mode: 'rw-r--r--',
  install_tag: 'libpttrail',
)
pttrail_hooks = static_library(
  'pttrail-hooks',
  'hooks.S',
  'sites.S',
  'wrap-calls.S',
  'wrap-jumps.c',
  'wrap-start.S',
  'wraps.c',
  c_args: '-DHIDDEN_HOOKS',
  pic: true,
  kwargs: runtime_options,
)
install_data('pttrail.h', install_dir: get_option('includedir'), install_tag: 'libpttrail')
install_subdir('pttrail', install_dir: get_option('includedir'), install_tag: 'libpttrail')
install_data(
  'ocaml/example.ml',
  'ocaml/pttrail.ml',
  'ocaml/pttrail.mli',
  install_dir: get_option('datadir') / 'pttrace/ocaml',
)

pttrail_wraps = []
foreach names : [
  ['execl', 'execle', 'execlp', 'execv', 'execve', 'execvp', 'execvpe', 'fexecve', '_exit', '_Exit'],
  ['longjmp', '_longjmp', 'siglongjmp', '__longjmp_chk', 'setcontext', 'swapcontext', 'vfork'],
  ['__cxa_allocate_exception', '__cxa_rethrow', '__cxa_begin_catch'],
]
  pttrail_wraps += '--wrap=' + ',--wrap='.join(names)
endforeach

# Static libraries that come after ours may call these too, so their members are always linked.
pttrail_wraps += '-u,pttrail_wrappers'

libdir = get_option('prefix') / get_option('libdir')
subdir('flags')

# Each has a description, flags to compile with, and further flags to link with.
packages = {
  'pttrail': [
    'Records a program\'s calls for pttrace, inlined ones too',
    '-I${includedir}/pttrail -finstrument-functions', # See pttrail/bits/c++config.h.
    '',
  ],
  'pttrail-gcc': [
    'Records a program\'s calls for pttrace, at next to no cost until then',
    '-specs=${flagsdir}/gcc.specs',
    '-specs=${flagsdir}/gcc.specs', # With -flto, code is compiled as it is linked.
  ],
  'pttrail-clang': [
    'Records a program\'s calls for pttrace, at next to no cost until then',
    '@${flagsdir}/clang.flags', # pkg-config and CMake would drop a second -Xclang.
    '',
  ],
}

# The second serves programs that are built against this build directory.
foreach suffix, paths : {
  '': [libdir, get_option('prefix') / get_option('includedir'), flags_install_dir],
  '-uninstalled': [meson.current_build_dir(), meson.current_source_dir(), flags_build_dir],
}
  # pkgconf does not quote a space that follows -Wl.
  rpath = (paths[0].contains(' ') ? '-Xlinker -rpath=' : '-Wl,-rpath,') + '${libdir}'
  rpath += ' -Wl,--wrap=__libc_start_main' # See wrap-start.S.
  foreach name, package : packages
    configure_file(
      input: 'pttrail.pc.in',
      output: name + suffix + '.pc',
      configuration: {
        'name': name,
        'description': package[0],
        'cflags': package[1],
        'libs': package[2],
        'libdir': paths[0].replace(' ', '\\ '),
        'includedir': paths[1].replace(' ', '\\ '),
        'flagsdir': paths[2].replace(' ', '\\ '),
        'version': meson.project_version(),
        'rpath': paths[0].startswith('/usr/lib') ? '' : rpath,
        'wraps': ','.join(pttrail_wraps),
      },
      install: suffix == '',
      install_dir: libdir / 'pkgconfig',
      install_tag: 'libpttrail',
    )
  endforeach
endforeach
