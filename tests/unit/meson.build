unit_tests = executable(
  'unit-tests',
  'address-space.c',
  'export.c',
  'flow-script.c',
  'json.c',
  'live-space.c',
  'pt-decoder.c',
  'pt-fixture.c',
  'pt-pmu.c',
  'quantity.c',
  'sample-decoder.c',
  'stack-builder.c',
  'symbols.c',
  'text.c',
  'unwind.c',
  dependencies: [daemon, decoding, support],
)
test('unit', unit_tests, suite: 'unit', timeout: 300)
