decoding_sources += files(
  'events.c',
  'gzip.c',
  'output.c',
  'perfetto.c',
)
decoding_dependencies += dependency('libisal')
