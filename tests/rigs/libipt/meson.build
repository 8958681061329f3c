# The decoder's tests once more, with the other version of libipt in place of the one they were
# built against.
foreach name, program : {'unit': unit_tests, 'system': system_tests}
  test(
    name,
    files('../../selected.sh'),
    args: [files(name + '.txt', 'run.sh'), meson.project_source_root() / 'build/other-libipt', program],
    suite: 'other-libipt',
    timeout: 900,
  )
endforeach
