decoding_sources += files(
  'activity.c',
  'causes.c',
  'crash.c',
  'common-stacks.c',
  'dependents.c',
  'findings.c',
  'goroutines.c',
  'parts.c',
  'releases.c',
  'verdict.c',
  'stall-search.c',
  'work.c',
)
