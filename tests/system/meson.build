system_tests = executable(
  'system-tests',
  'command-line.c',
  'pt-streams.c',
  'reading.c',
  'sample-debian.c',
  'sample-recordings.c',
  'sample-stacks.c',
  'sampling.c',
  dependencies: [proto, support],
)
test('system', system_tests, suite: 'system', timeout: 900, is_parallel: false)
