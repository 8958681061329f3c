/*
 * Reads a thread's samples on the CPU and at its waits (sample-stream.h), unwinds each, and
 * completes those whose copy of the stack was too short (stack-join.h). The context switches then
 * say how long each stack stands for.
 */
#pragma once

#include "client/timeline/decoder.h"

extern const DecoderType sample_decoder;

FlowDecoder sample_decode_thread;
