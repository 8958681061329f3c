decoding_sources += files(
  'activity.c',
  'causes.c',
  'crash.c',
  'findings.c',
  'parts.c',
  'releases.c',
  'verdict.c',
  'work.c',
)
