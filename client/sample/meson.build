decoding_sources += files()
