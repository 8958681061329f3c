#include "client/report/histogram.h"

/* A bucket holds the values that agree in their first five bits. */
enum { FRACTION_BITS = 4, PER_OCTAVE = 1 << FRACTION_BITS };

static size_t bucket_of(uint64_t value) {
    unsigned shift = 63 - (unsigned)__builtin_clzll(value | PER_OCTAVE) - FRACTION_BITS;

    return (size_t)shift * PER_OCTAVE + (value >> shift);
}

static uint64_t middle_of(size_t bucket) {
    unsigned shift = bucket < (size_t)2 * PER_OCTAVE ? 0 : (unsigned)(bucket / PER_OCTAVE - 1);

    return ((bucket - (size_t)shift * PER_OCTAVE) << shift) + (UINT64_C(1) << shift) / 2;
}

static int widen(Histogram *histogram, size_t bucket) {
    size_t count = histogram->buckets.count, old_first = count ? histogram->first_bucket : bucket;
    size_t first = MIN(old_first, bucket), end = MAX(old_first + count, bucket + 1);

    if (ARRAY_RESERVE(&histogram->buckets, end - first - count) < 0 || !histogram->buckets.items)
        return -ENOMEM;

    uint64_t *items = histogram->buckets.items, *kept = items + (old_first - first);
    memmove(kept, items, count * sizeof(*items));
    memset(items, 0, (old_first - first) * sizeof(*items));
    memset(kept + count, 0, (end - old_first - count) * sizeof(*items));
    histogram->first_bucket = first;
    histogram->buckets.count = end - first;
    return 0;
}

int histogram_add(Histogram *histogram, uint64_t value) {
    size_t bucket = bucket_of(value);

    if (unlikely(bucket - histogram->first_bucket >= histogram->buckets.count) &&
        widen(histogram, bucket) < 0)
        return -ENOMEM;

    histogram->buckets.items[bucket - histogram->first_bucket]++;
    histogram->least = histogram->count++ ? MIN(histogram->least, value) : value;
    histogram->most = MAX(histogram->most, value);
    return 0;
}

uint64_t histogram_percentile(const Histogram *histogram, unsigned percent) {
    uint64_t rank = (histogram->count * percent + 99) / 100, seen = 0;

    for (size_t i = 0; rank < histogram->count && i < histogram->buckets.count; i++) {
        seen += histogram->buckets.items[i];
        if (seen >= rank) {
            uint64_t middle = middle_of(histogram->first_bucket + i);

            return MIN(MAX(middle, histogram->least), histogram->most);
        }
    }
    return histogram->most;
}
