scdoc = find_program('scdoc', required: false)
if not scdoc.found()
  warning('Without scdoc, there will be no man pages.')
  subdir_done()
endif

# Each page, and the program whose --help it takes in.
foreach page, program : {
  'ptctl.1': ptctl,
  'pttrace-alerts.8': pttrace_alerts,
  'pttraced.8': pttraced,
  'pttraced.conf.5': [],
  'pttrail.3': [],
}
  custom_target(
    page,
    input: page + '.scd',
    output: page,
    command: [find_program('render.sh'), '@INPUT@', program],
    depend_files: ['help.awk', '../configuration.md'],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
  )
endforeach
