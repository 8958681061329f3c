decoding_sources += files(
  'call-tree.c',
  'diff.c',
  'focus.c',
  'histogram.c',
  'profile.c',
  'report-json.c',
  'report-text.c',
  'report.c',
  'screen.c',
  'text-path.c',
    'text-tables.c',
  'text-trees.c',
)
