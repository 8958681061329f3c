decoding_sources += files(
  'camtrail-decoder.c',
  'camtrail-index.c',
  'real-stacks.c',
  'trail-decoder.c',
  'trail-sites.c',
)
