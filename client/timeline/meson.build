decoding_sources += files(
  'absence.c',
  'branch.c',
  'contexts.c',
  'inline-frames.c',
  'landing.c',
  'stack-builder.c',
  'stretch.c',
  'timeline.c',
  'transfer.c',
)
