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
    'script/dom.js',
    'script/model.js',
    'script/words.js',
    'script/view.js',
    'script/paint.js',
    'script/gestures.js',
    'script/lane.js',
    'script/lane-list.js',
    'script/timeline.js',
    'script/flame-tree.js',
    'script/flame.js',
    'script/tables.js',
    'script/main.js',
  ],
  output: 'page-template.c',
  command: [find_program('embed.sh'), '@INPUT@'],
  capture: true,
)
