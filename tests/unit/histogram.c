#include "client/report/histogram.h"

#include "tests/support/support.h"

SUITE(histogram);

static int compare_values(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

Test(histogram, percentiles_are_within_a_thirtieth_of_the_true_ones) {
    enum { MOST = 200 };
    unsigned short seed[3] = {1, 2, 3};

    for (size_t count = 1; count <= MOST; count++) {
        _cleanup_(histogram_clear) Histogram histogram = {0};
        uint64_t values[MOST];

        for (size_t i = 0; i < count; i++) {
            values[i] = (uint64_t)nrand48(seed) << 33 >> nrand48(seed) % 64;
            cr_assert_eq(histogram_add(&histogram, values[i]), 0);
        }
        qsort(values, count, sizeof(*values), compare_values);
        for (unsigned percent = 1; percent <= 100; percent += 7) {
            uint64_t truth = values[(count * percent + 99) / 100 - 1],
                     got = histogram_percentile(&histogram, percent);

            cr_assert_leq(MAX(got, truth) - MIN(got, truth), truth / 30);
        }
    }
}
