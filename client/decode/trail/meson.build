decoding_sources += files(
  'camtrail-decoder.c',
  'camtrail-index.c',
  'trail-decoder.c',
  'trail-sites.c',
)
