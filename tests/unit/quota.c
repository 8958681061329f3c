#include "daemon/access/quota.h"

#include "tests/support/support.h"

SUITE(quota);

enum { ALICE = 1001, BOB };

static Quota *quota;
static Error error;

static void stop(_unused_ void *unused) {
    quota_free(quota);
}

static void start(uint64_t total, uint64_t per_user) {
    Limit limits[RESOURCE_COUNT] = {[RESOURCE_THREADS] = {total, per_user}};

    cr_assert_eq(quota_new(limits, &quota), 0);
    at_teardown(stop, &quota);
}

static Charge threads_of(uid_t user) {
    return charge_of(quota_account(quota, user), RESOURCE_THREADS);
}

Test(quota, a_refusal_names_the_setting_and_charges_nothing) {
    start(800, 10);
    Charge first = threads_of(ALICE), second = threads_of(ALICE), bobs = threads_of(BOB);

    cr_assert_eq(charge_add(&first, 6, &error), 0);
    cr_assert_eq(charge_add(&second, 5, &error), -EDQUOT);
    assert_contains(error.text, "your limit is reached (max-threads-per-user = 10 ");
    cr_assert_eq(charge_add(&second, 4, &error), 0);
    cr_assert_eq(charge_add(&bobs, 10, &error), 0);

    charge_release(&first);
    charge_release(&first);
    cr_assert_eq(account_used(second.account, RESOURCE_THREADS), 4);
}

Test(quota, users_together_leave_root_an_eighth) {
    uint64_t for_users = geteuid() == 0 ? 70 : 80;

    start(80, 80);
    Charge alices = threads_of(ALICE), bobs = threads_of(BOB), roots = threads_of(0);
    cr_assert_eq(charge_add(&alices, 60, &error), 0);
    cr_assert_eq(account_allowance(bobs.account, RESOURCE_THREADS), for_users - 60);
    cr_assert_eq(charge_add(&bobs, for_users - 59, &error), -EDQUOT);
    assert_contains(error.text, "the daemon's limit is reached (max-threads = 80 ");
    cr_assert_eq(charge_add(&bobs, 10, &error), 0);
    cr_assert_eq(charge_add(&roots, 10, &error), 0);
    cr_assert_eq(charge_add(&roots, 1, &error), -EDQUOT);
}

Test(quota, what_can_be_reclaimed_counts_as_free) {
    start(800, 10);
    Charge held = threads_of(ALICE), wanted = threads_of(ALICE);

    charge_set(&held, 12);
    cr_assert_eq(charge_add_reclaiming(&wanted, 5, 6, &error), -EDQUOT);
    cr_assert_eq(charge_add_reclaiming(&wanted, 5, 7, &error), 0);
    cr_assert_eq(account_used(held.account, RESOURCE_THREADS), 17);
}
