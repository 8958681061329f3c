decoding_sources += files('address-space.c', 'off-cpu.c', 'progress.c', 'trace.c')
