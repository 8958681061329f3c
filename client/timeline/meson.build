decoding_sources += files('stack-builder.c', 'stretch.c', 'timeline.c')
