decoding_sources += files(
  'chart.c',
  'events.c',
  'folded.c',
  'gzip.c',
  'output.c',
  'perf-writer.c',
  'perf.c',
  'perfetto-marks.c',
  'perfetto-stream.c',
  'perfetto.c',
  'pprof-writer.c',
  'pprof.c',
  'stack-walk.c',
  'svg.c',
  'wake-ups.c',
  'warm-up.c',
)
decoding_dependencies += dependency('libisal')
subdir('page')
