# The files that the flags of pttrail-gcc and pttrail-clang name. A spec file can have no comment
# inside a spec: the spaces that end its lines part one argument from the next.
flags_install_dir = libdir / 'pttrail'
flags_build_dir = meson.current_build_dir()

configure_file(
  input: 'gcc.specs.in',
  output: 'gcc.specs',
  configuration: {'script': (meson.current_source_dir() / 'gcc-sites.sed').replace(' ', '\\ ')},
)
install_data(
  'gcc-sites.sed',
  configure_file(input: 'clang.flags', output: 'clang.flags', copy: true),
  configure_file(
    input: 'gcc.specs.in',
    output: 'gcc-installed.specs',
    configuration: {'script': (flags_install_dir / 'gcc-sites.sed').replace(' ', '\\ ')},
  ),
  rename: ['gcc-sites.sed', 'clang.flags', 'gcc.specs'],
  install_dir: flags_install_dir,
  install_tag: 'libpttrail',
)
