unit_tests = executable(
  'unit-tests',
  'export.c',
  'flow-script.c',
  'json.c',
  'pt-decoder.c',
  'pt-fixture.c',
  'quantity.c',
  'stack-builder.c',
  'text.c',
  dependencies: [decoding, support],
)
test('unit', unit_tests, suite: 'unit', timeout: 300)
