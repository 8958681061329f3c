decoding_sources += files(
  'foreign-images.c',
  'recording.c',
  'source.c',
)
