/* Times from the TSC, across a suspend. The readings are real, and then moved as one would. */
#include "common/clock.h"

#include <inttypes.h>

#include "tests/support/support.h"

SUITE(clock);

static ClockReading a_while_later(void) {
    usleep(20000);
    return clock_read_all();
}

/* Far below what a skew gives, and far above the error of a reading. */
static void assert_on_time(const TscConversion *conversion, const ClockReading *reading,
                           const ClockReading *anchor) {
    int64_t off_ns = (int64_t)(tsc_to_ns(conversion, reading->tsc) - reading->ns);

    cr_assert_lt(imaxabs(off_ns), imaxabs((int64_t)(anchor->ns - reading->ns)) / 100,
                 "off by %" PRId64 " ns", off_ns);
}

static void assert_unskewed(bool resets) {
    ClockReading start = clock_read_all(), before = a_while_later();
    ClockReading after = a_while_later(), end = a_while_later();
    uint64_t jump = resets ? -before.tsc : 1000 * (end.tsc - start.tsc);

    cr_assert_not(clock_was_suspended(&start, &end));
    cr_assert_eq(tsc_conversion_between(&start, &end).resumed_ticks, 0);

    after.tsc += jump;
    end.tsc += jump;
    end.suspended_ns += 60 * NS_PER_S;
    TscConversion conversion = tsc_conversion_between(&start, &end);
    assert_on_time(&conversion, &before, &start);
    assert_on_time(&conversion, &after, &end);
}

Test(clock, a_tsc_that_runs_on_through_a_suspend_skews_nothing) {
    assert_unskewed(false);
}

Test(clock, a_tsc_that_a_suspend_resets_skews_nothing) {
    assert_unskewed(true);
}
