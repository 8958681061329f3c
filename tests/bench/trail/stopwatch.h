/* The measured programs time themselves, which leaves out the start and the end of each tracer. */
#pragma once

#include <time.h>

__attribute__((no_instrument_function)) static inline double now_ns(void) {
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}
