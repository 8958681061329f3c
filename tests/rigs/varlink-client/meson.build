custom_target(
  'varlink-client',
  input: ['main.go', 'interface.go'],
  output: 'varlink-client',
  command: [find_program('go'), 'build', '-o', '@OUTPUT@', '@INPUT@'],
  env: {
    'GO111MODULE': 'off',
    'GOPATH': '/usr/share/gocode',
    'GOCACHE': meson.current_build_dir() / 'cache',
  },
  build_by_default: true,
)
