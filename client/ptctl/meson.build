ptctl = executable(
  'ptctl',
  'decode.c',
  'main.c',
  'reading.c',
  'report.c',
  dependencies: decoding,
  install: true,
)
