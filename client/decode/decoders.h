/*
 * A decoder turns one thread's streams into flow events. Each engine has a folder here, which
 * exports a DecoderType, and a row in this table. Sources look in the table to learn which files a
 * recording holds, and hand it to the Trace. That is how the timeline finds the decoders.
 */
#pragma once

#include "client/timeline/decoder.h"

/* In the order of a thread's tracks. Ends with NULL. */
extern const DecoderType *const decoders[];

/* The engines that tracks can have, most detailed first. NULL after the last. */
const char *track_engine(size_t index);
