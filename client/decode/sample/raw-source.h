/*
 * Samples and waits from a recording in format version 1, which holds raw copies of stacks
 * (sample-stream.h). Each is unwound here, and completed if its copy was too short (stack-join.h).
 * The thread's context switches are the waits, and each is matched with the stack that was taken
 * for it.
 */
#pragma once

#include "client/timeline/slice.h"

FlowDecoder sample_decode_raw;
