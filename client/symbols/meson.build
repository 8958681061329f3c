decoding_sources += files('eh-frame.c', 'function-table.c', 'image.c', 'plt.c', 'symbol.c')
decoding_dependencies += dependency('libdw')
