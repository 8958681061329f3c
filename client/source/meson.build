decoding_sources += files(
  'foreign-images.c',
  'recording.c',
  'source.c',
)
decoding_sources += files('jit-names.c')
