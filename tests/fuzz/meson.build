# Each target, and how many runs it gets in ./dev test: a second or two's worth. They try the
# same inputs each time, so a target whose seeds differ each time they are made gets only those.
fuzz_runs = {
  'config': 4000,
  'demangle': 20000,
  'go-table': 5000,
  'goroutines': 20000,
  'history-feed': 3000,
  'history-file': 2000,
  'hotspot': 3000,
  'kallsyms': 20000,
  'line-index': 10000,
  'lost-sections': 1500,
  'camtrail': 8000,
  'magic-trace': 1500,
  'manifest': 4000,
  'patch-sites': 3000,
  'perf-map': 20000,
  'perf-data': 0,
  'perf-records': 20000,
  'pt': 0,
  'python': 3000,
  'trail-file': 0,
  'trail-rings': 5000,
  'varlink': 20000,
  'webhook': 20000,
}

# Other builds only compile them, so that they keep up with the code and get linted.
if not get_option('fuzz')
  fuzz_sources = ['support.c']
  foreach name : fuzz_runs.keys()
    fuzz_sources += name + '.c'
  endforeach
  static_library('fuzz-targets', fuzz_sources, dependencies: [alerts, daemon, helper, decoding])
  subdir_done()
endif

fuzz_support = static_library('fuzz-support', 'support.c', dependencies: decoding)
fuzzers = []
foreach name, runs : fuzz_runs
  fuzzer = executable(
    name,
    name + '.c',
    link_with: fuzz_support,
    link_args: '-fsanitize=fuzzer',
    dependencies: [alerts, daemon, helper, decoding],
  )
  fuzzers += fuzzer
  test(
    name,
    find_program('run.sh'),
    args: [fuzzer, '-', '-runs=@0@'.format(runs), '-verbosity=0'],
    suite: 'fuzz',
    timeout: 900,
  )
endforeach
alias_target('fuzzers', fuzzers)
