# libpttrail goes into other people's programs, so it takes no sanitizer and no dependency.
runtime_options = {
  'include_directories': top,
  'gnu_symbol_visibility': 'hidden',
  'override_options': ['b_sanitize=none', 'optimization=2'],
  'install': true,
  'install_tag': 'libpttrail',
}

pttrail = both_libraries(
  'pttrail',
  'api.c',
  'area.c',
  'file.c',
  'hooks.S',
  'names.c',
  'ocaml5-calls.S',
  'ocaml5.c',
  'process.c',
  'writer.c',
  '../../common/clock.c',
  '../../proto/trail.c',
  version: '1.0.0',
  c_args: '-fno-plt',
  link_args: ['-Wl,-z,nodelete', '-Wl,-z,now'],
  kwargs: runtime_options,
)
pttrail_hooks = static_library(
  'pttrail-hooks',
  'hooks.S',
  'wraps.c',
  c_args: '-DHIDDEN_HOOKS',
  pic: true,
  kwargs: runtime_options,
)
install_data('pttrail.h', install_dir: get_option('includedir'), install_tag: 'libpttrail')
install_data(
  'ocaml/example.ml',
  'ocaml/pttrail.ml',
  'ocaml/pttrail.mli',
  install_dir: get_option('datadir') / 'pttrace/ocaml',
)

pttrail_wraps = []
foreach name : ['execl', 'execle', 'execlp', 'execv', 'execve', 'execvp', 'execvpe', 'fexecve', '_exit', '_Exit']
  pttrail_wraps += '--wrap=' + name
endforeach

# The second serves programs that are built against this build directory.
libdir = get_option('prefix') / get_option('libdir')
foreach file, paths : {
  'pttrail.pc': [libdir, get_option('prefix') / get_option('includedir')],
  'pttrail-uninstalled.pc': [meson.current_build_dir(), meson.current_source_dir()],
}
  # pkgconf does not quote a space that follows -Wl.
  rpath = (paths[0].contains(' ') ? '-Xlinker -rpath=' : '-Wl,-rpath,') + '${libdir}'
  configure_file(
    input: 'pttrail.pc.in',
    output: file,
    configuration: {
      'libdir': paths[0].replace(' ', '\\ '),
      'includedir': paths[1].replace(' ', '\\ '),
      'version': meson.project_version(),
      'rpath': paths[0].startswith('/usr/lib') ? '' : rpath,
      'wraps': ','.join(pttrail_wraps),
    },
    install: file == 'pttrail.pc',
    install_dir: libdir / 'pkgconfig',
    install_tag: 'libpttrail',
  )
endforeach
