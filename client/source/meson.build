decoding_sources += files(
  'foreign-images.c',
  'perf-aux.c',
  'perf-data.c',
  'perf-file.c',
  'perf-tasks.c',
  'pt-split.c',
  'recording.c',
  'source.c',
  'splice.c',
)
decoding_sources += files('jit-names.c')
