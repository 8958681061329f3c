decoding_sources += files('eh-frame.c', 'frame-rule.c', 'function-table.c', 'image.c', 'plt.c', 'symbol.c')
decoding_dependencies += dependency('libdw')
