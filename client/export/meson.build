decoding_sources += files(
  'events.c',
  'gzip.c',
  'output.c',
  'perfetto.c',
  'profile.c',
  'report-json.c',
  'report-text.c',
)
decoding_dependencies += dependency('libisal')
