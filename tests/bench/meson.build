measure = declare_dependency(
  link_with: static_library(
    'measure',
    'measure.c',
    c_args: '-DBUILD_DIR="@0@"'.format(meson.project_build_root()),
    dependencies: common,
  ),
  dependencies: common,
)

# A system test runs this one.
executable('bench-soak', 'soak.c', dependencies: [proto, measure, threads])
if is_sanitized
  subdir_done()
endif

executable('bench-decode', 'decode.c', dependencies: [decoding, measure])
executable('bench-trail', 'trail.c', dependencies: measure)
executable('bench-triggers', 'triggers.c', dependencies: measure)

foreach name : ['scale', 'session']
  executable('bench-' + name, name + '.c', 'subject.c', dependencies: [control, measure, threads])
endforeach

foreach name : ['children', 'history-cost', 'history-reach', 'stalls']
  bench = executable(
    'bench-' + name,
    name + '.c',
    'footprint.c',
    'servers.c',
    'subject.c',
    c_args: '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
    dependencies: [control, measure, threads],
  )
endforeach

# The last of those, in a short form.
test('healthy-servers', bench, args: '12', suite: 'servers', timeout: 300, is_parallel: false)

executable(
  'bench-store',
  'store.c',
  'subject.c',
  link_with: pttrail,
  dependencies: [control, measure, threads],
)
