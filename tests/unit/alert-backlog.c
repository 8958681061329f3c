#include "client/alerts/backlog.h"
#include "tests/support/support.h"

SUITE(alert_backlog);

static Backlog backlog;

/* Fifteen of these fit. */
static int add_large(uint64_t identity) {
    _cleanup_(alert_clear) Alert alert = {0};

    cr_assert_eq(labels_set(&alert.labels, "text", format("%*s", (int)MIB, "")), 0);
    return backlog_add(&backlog, &alert, identity);
}

static void remove_all(void) {
    for (Pending *pending; (pending = backlog_next(&backlog));) {
        backlog_begin(&backlog, pending);
        backlog_remove(&backlog, pending);
    }
    cr_assert_eq(backlog.bytes, 0);
}

static void fail_next(uint64_t window_ns) {
    Pending *pending = backlog_next(&backlog);

    backlog_begin(&backlog, pending);
    backlog_retry(&backlog, pending, window_ns);
}

Test(alert_backlog, when_full_only_retries_make_way) {
    for (uint64_t identity = 0; identity < 15; identity++)
        cr_assert_eq(add_large(identity), 0);
    cr_assert_eq(add_large(15), -ENOBUFS);

    fail_next(NS_PER_S);
    cr_assert_eq(add_large(15), 0);
    cr_assert_null(backlog_find(&backlog, 0));
    cr_assert_eq(backlog_next(&backlog)->identity, 1);
    cr_assert_eq(add_large(16), -ENOBUFS);
    remove_all();
}

Test(alert_backlog, retries_double_and_span_the_window_behind_first_tries) {
    const uint64_t hour_ns = 3600 * NS_PER_S;

    cr_assert_eq(add_large(0), 0);
    for (uint64_t hours = 1; hours <= 128; hours *= 2) {
        uint64_t before = clock_ns(CLOCK_MONOTONIC);

        fail_next(255 * hour_ns);
        cr_assert_eq((backlog_next(&backlog)->due_ns - before) / hour_ns, hours);
    }
    cr_assert_eq(backlog_next(&backlog)->attempt.retries, MAX_RETRIES);
    cr_assert_eq(add_large(1), 0);
    cr_assert_eq(backlog_next(&backlog)->identity, 1);
    remove_all();
}

Test(alert_backlog, of_the_alerts_done_the_one_longest_unseen_is_forgotten) {
    static Recent done;

    for (uint64_t identity = 0; identity < RECENT_CAPACITY; identity++)
        recent_set(&done, identity, true);
    cr_assert(recent_get(&done, 0));
    recent_set(&done, RECENT_CAPACITY, true);
    cr_assert_not(recent_get(&done, 1));
    cr_assert(recent_get(&done, 0) && recent_get(&done, 2) && recent_get(&done, RECENT_CAPACITY));
}
