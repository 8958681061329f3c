decoding_sources += files(
  'camtrail-decoder.c',
  'camtrail-index.c',
  'nesting.c',
  'trail-decoder.c',
  'trail-sites.c',
)
