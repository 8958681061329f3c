system_tests = executable(
  'system-tests',
  'command-line.c',
  'commands.c',
  'demo.c',
  'protocol.c',
  'pt-streams.c',
  'reading.c',
  'refusals.c',
  'sample-debian.c',
  'sample-recordings.c',
  'sample-stacks.c',
  'sampling.c',
  'sessions.c',
  'start-up.c',
  'varlink-client.c',
  dependencies: [proto, support],
)
test('system', system_tests, suite: 'system', timeout: 900, is_parallel: false)
