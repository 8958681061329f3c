libipt = cc.find_library('ipt', has_headers: 'intel-pt.h')
zydis = cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')

decoding_dependencies += [libipt, zydis]
decoding_sources += files(
  'pt-code.c',
  'pt-decoder.c',
  'pt-flow.c',
  'pt-image.c',
  'pt-libipt.c',
  'pt-stream.c',
)
