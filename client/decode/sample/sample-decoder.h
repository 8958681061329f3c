/* Sampled stacks and context switches to flow events. */
#pragma once

#include "client/timeline/decoder.h"

extern const DecoderType sample_decoder;

FlowDecoder sample_decode_thread;
