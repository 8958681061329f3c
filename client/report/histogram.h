/* Durations, counted to within about 3%, in memory that grows only with their range. */
#pragma once

#include "common/array.h"

/* A zeroed one is empty. */
typedef struct Histogram {
    uint64_t count;
    uint64_t least, most;
    size_t first_bucket;
    ARRAY(uint64_t) buckets;
} Histogram;

int histogram_add(Histogram *histogram, uint64_t value);

/* The least value that this share of all is at or below. 0 if there are none. */
uint64_t histogram_percentile(const Histogram *histogram, unsigned percent);

static inline void histogram_clear(Histogram *histogram) {
    array_clear(&histogram->buckets);
}
