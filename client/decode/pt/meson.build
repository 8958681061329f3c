libipt = cc.find_library('ipt', has_headers: 'intel-pt.h')

decoding_dependencies += [libipt, zydis]
decoding_sources += files(
  'pt-clock.c',
  'pt-code.c',
  'pt-config.c',
  'pt-decoder.c',
  'pt-encode.c',
  'pt-fast.c',
  'pt-flow.c',
  'pt-graph.c',
  'pt-image.c',
  'pt-instruction.c',
  'pt-join.c',
  'pt-kernel.c',
  'pt-libipt.c',
  'pt-mismatches.c',
  'pt-packet.c',
  'pt-piece.c',
  'pt-pool.c',
  'pt-probes.c',
  'pt-reader.c',
  'pt-recovery.c',
)
