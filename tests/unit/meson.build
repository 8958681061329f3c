unit_tests = executable(
  'unit-tests',
  'json.c',
  'pt-decoder.c',
  'pt-fixture.c',
  'quantity.c',
  'text.c',
  dependencies: [decoding, support],
)
test('unit', unit_tests, suite: 'unit', timeout: 300)
