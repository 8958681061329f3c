decoding_sources += files('history-names.c', 'history.c', 'progress.c', 'trace.c')
