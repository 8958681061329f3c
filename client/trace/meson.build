decoding_sources += files('address-space.c', 'progress.c', 'trace.c')
