decoding_sources += files(
  'profile.c',
  'report-json.c',
  'report-text.c',
)
