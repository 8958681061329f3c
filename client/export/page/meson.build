decoding_sources += files(
  'blend.c',
  'data-tables.c',
  'data-timeline.c',
  'highlights.c',
  'markup.c',
  'page.c',
  'prose.c',
  'sketch.c',
)

# The scripts share one scope, and run in this order.
decoding_sources += custom_target(
  'page-template',
  input: [
    'page.html',
    'page.css',
    'script/main.js',
  ],
  output: 'page-template.c',
  command: [find_program('embed.sh'), '@INPUT@'],
  capture: true,
)
