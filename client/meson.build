# Each folder adds its own sources and dependencies.
decoding_sources = []
decoding_dependencies = [proto, symbols, threads]
subdir('decode')
subdir('export')
subdir('report')
subdir('source')
subdir('timeline')
subdir('trace')
subdir('verdict')

decoding = declare_dependency(
  link_with: static_library('decoding', decoding_sources, dependencies: decoding_dependencies),
  dependencies: decoding_dependencies,
)

microhttpd = dependency('libmicrohttpd', version: '>= 0.9.74')
subdir('control')
subdir('alerts')
subdir('ptctl')
if not get_option('fuzz')
  subdir('runtime')
endif
