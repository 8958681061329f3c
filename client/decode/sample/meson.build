decoding_sources += files(
  'frame-guess.c',
  'machine.c',
  'sample-decoder.c',
  'sample-stream.c',
  'sites.c',
  'stack-join.c',
  'unwind.c',
)
