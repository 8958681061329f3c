decoding_sources += files('decoders.c')
subdir('pt')
subdir('sample')
subdir('trail')
