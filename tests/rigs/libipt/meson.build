# The decoder's tests once more, with the other version of libipt in place of the one they were
# built against. The sanitizers would see nothing new in that.
if get_option('b_sanitize') == 'none'
  foreach name, run : {
    'unit': [unit_tests, '--filter=pt_*/*'],
    'system': [system_tests, '--filter=@(pt_*|detours|magic_trace|perf_data)/*'],
  }
    test(
      name,
      files('run.sh'),
      args: [meson.project_source_root() / 'build/other-libipt', run],
      suite: 'other-libipt',
      timeout: 900,
    )
  endforeach
endif
