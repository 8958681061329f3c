# A sample to copy: installing into /etc would leave the prefix, and overwrite the user's file.
install_data('pttraced.conf', install_dir: get_option('datadir') / 'pttrace')
install_data('sessions.d/example.conf', install_dir: get_option('datadir') / 'pttrace/sessions.d')
install_data(
  'alertmanager.yml',
  'alerts.conf',
  'page-link.tmpl',
  'prometheus-rules.yml',
  'prometheus.yml',
  install_dir: get_option('datadir') / 'pttrace',
)
install_data('upload-page.sh', install_dir: get_option('datadir') / 'pttrace', install_mode: 'rwxr-xr-x')

# bash-completion loads the file that is named after the program.
bash_dir = get_option('datadir') / 'bash-completion/completions'
install_data('completions/ptctl.bash', rename: 'ptctl', install_dir: bash_dir)
install_symlink('pttraced', pointing_to: 'ptctl', install_dir: bash_dir)
install_symlink('pttrace-alerts', pointing_to: 'ptctl', install_dir: bash_dir)
install_data(
  'completions/ptctl.zsh',
  rename: '_ptctl',
  install_dir: get_option('datadir') / 'zsh/site-functions',
)
