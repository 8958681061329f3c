/*
 * The sample engine. sampled-timeline.h works out how long each stack stands for. Its samples and
 * waits come from history-source.h, or in format version 1 from raw-source.h.
 */
#pragma once

#include "client/timeline/decoder.h"

extern const DecoderType sample_decoder;
