# These go under the prefix, not where systemd.pc points, so that an installation stays inside
# its prefix. systemd searches both /usr/lib and /usr/local/lib.
unit_dir = 'lib/systemd/system'

configure_file(
  input: 'pttraced.service.in',
  output: 'pttraced.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: unit_dir,
)
configure_file(
  input: 'pttrace-snapshot@.service.in',
  output: 'pttrace-snapshot@.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: unit_dir,
)
install_data('pttraced.socket', install_dir: unit_dir)
install_data('sysusers.conf', rename: 'pttrace.conf', install_dir: 'lib/sysusers.d')
install_data('tmpfiles.conf', rename: 'pttrace.conf', install_dir: 'lib/tmpfiles.d')

configure_file(
  input: 'pttrace-alerts.service.in',
  output: 'pttrace-alerts.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: unit_dir,
)
