decoding_sources += files(
  'history-source.c',
  'raw-source.c',
  'sample-decoder.c',
  'sample-stream.c',
  'sampled-timeline.c',
)
