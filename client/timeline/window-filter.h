/* Keeps what lies between two times, both included. What straddles either is cut to fit. */
#pragma once

#include "client/timeline/slice.h"

/* `next` stays the caller's. If nothing lay in the window, finishing adds to `warnings`. */
int window_filter_new(uint64_t from_ns, uint64_t to_ns, Strings *warnings, SliceSink *next,
                      SliceSink **ret);
