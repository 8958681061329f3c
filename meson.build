project(
  'pttrace',
  'c',
  version: '0.2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DPTTRACE_VERSION="@0@"'.format(meson.project_version()),
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wno-missing-field-initializers',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wvla',
  '-fstack-protector-strong',
  language: 'c',
)
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: 'c')
endif

top = include_directories('.')
threads = dependency('threads')
json_c = dependency('json-c')
libelf = dependency('libelf')
zydis = cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')

subdir('common')
subdir('proto')
subdir('common/symbols')
subdir('common/runtimes')
subdir('daemon')
subdir('client')
subdir('docs/man')
subdir('etc')
subdir('systemd')
if not get_option('fuzz')
  subdir('tests/demo')
endif
if get_option('tests')
  subdir('tests')
endif
if get_option('fuzz') or (get_option('tests') and not is_sanitized)
  subdir('tests/fuzz')
endif
