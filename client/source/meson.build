decoding_sources += files('recording.c', 'source.c')
