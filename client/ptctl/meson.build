ptctl = executable(
  'ptctl',
  'main.c',
  dependencies: decoding,
  install: true,
)
