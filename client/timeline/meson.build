decoding_sources += files('inline-frames.c', 'stack-builder.c', 'stretch.c', 'timeline.c')
