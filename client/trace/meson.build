decoding_sources += files('progress.c', 'trace.c')
