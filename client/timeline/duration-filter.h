/*
 * Drops the slices that are shorter than a given time. Their samples go to the innermost slice that
 * is left, as their time does. Gaps stay, however short.
 */
#pragma once

#include "client/timeline/slice.h"

/* `next` stays the caller's. If no slice was long enough, finishing adds to `warnings`. */
int duration_filter_new(uint64_t min_ns, Strings *warnings, SliceSink *next, SliceSink **ret);
