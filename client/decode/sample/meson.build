decoding_sources += files('sample-decoder.c', 'sample-stream.c')
