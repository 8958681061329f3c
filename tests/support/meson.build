support = declare_dependency(
  link_with: static_library(
    'support',
    'browser.c',
    'child.c',
    'daemon.c',
    'json.c',
    'perfetto.c',
    'puppet.c',
    'support.c',
    'trail.c',
    c_args: [
      '-DBUILD_DIR="@0@"'.format(meson.project_build_root()),
      '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
    ],
    dependencies: [common, criterion],
    override_options: test_options,
  ),
  dependencies: [common, criterion],
)
