decoding_sources += files('address-space.c', 'off-cpu.c', 'trace.c')
