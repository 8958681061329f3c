#include "client/alerts/firings.h"
#include "tests/support/support.h"

SUITE(alert_firings);

enum { A, B };

static Firings firings;

/* The peer lists one alert, which began at this MM:SS; or with NULL, none. */
static void lists_as(size_t peer, const char *state, const char *start) {
    _cleanup_(alert_batch_clear) AlertBatch listing = {0};
    const char *json = !start
                           ? "[]"
                           : format("[{\"status\": {\"state\": \"%s\"}, \"fingerprint\": \"a1\", "
                                    "\"startsAt\": \"2024-03-01T10:%sZ\"}]",
                                    state, start);
    Error error;

    cr_assert_eq(listing_parse((Bytes){(const uint8_t *)json, strlen(json)}, &listing, &error), 0);
    cr_assert_eq(firings_update(&firings, peer, &listing), 0);
}

static void lists(size_t peer, const char *start) {
    lists_as(peer, "active", start);
}

/* Ends a round, and returns the MM:SS of the alert that was due, or "". */
static const char *take_due(void) {
    _cleanup_(due_clear) Due due = {0};

    cr_assert_eq(firings_collect(&firings, &due), 0);
    cr_assert_leq(due.batch.alerts.count, 1);
    firings_confirm(&firings);
    return due.batch.alerts.count
               ? format("%.5s", strchr(due.batch.alerts.items->starts_at, ':') + 1)
               : "";
}

Test(alert_firings, of_two_replicas_starts_the_earlier_is_due_and_only_once) {
    lists(A, "00:10");
    lists(B, "00:00");
    cr_assert_str_eq(take_due(), "00:00");

    lists(A, "00:10");
    firings_lose_sight(&firings, B);
    cr_assert_str_empty(take_due());
    lists(A, "00:00");
    cr_assert_str_empty(take_due());
    firings_clear(&firings);
}

Test(alert_firings, one_that_fires_again_is_due_although_a_peer_lags) {
    lists(A, "00:00");
    lists(B, "00:03");
    cr_assert_str_eq(take_due(), "00:00");

    lists(A, "00:20");
    cr_assert_str_eq(take_due(), "00:20");
    lists(B, "00:03");
    cr_assert_str_empty(take_due());
    lists(B, "00:23");
    cr_assert_str_empty(take_due());

    lists(B, NULL);
    lists(B, "00:40");
    cr_assert_str_eq(take_due(), "00:40");
    firings_clear(&firings);
}

Test(alert_firings, after_an_outage_a_later_start_is_new_only_if_no_other_peer_has_the_old) {
    lists(A, "00:00");
    lists(B, "00:00");
    cr_assert_str_eq(take_due(), "00:00");

    firings_lose_sight(&firings, A);
    lists(A, NULL);
    lists(A, "00:10");
    cr_assert_str_empty(take_due());

    lists(B, NULL);
    firings_lose_sight(&firings, A);
    lists(A, "00:20");
    cr_assert_str_eq(take_due(), "00:20");
    firings_clear(&firings);
}

Test(alert_firings, a_far_later_start_is_new_from_any_peer_and_a_far_earlier_one_is_not) {
    lists(A, "10:00");
    cr_assert_str_eq(take_due(), "10:00");
    lists(B, "00:00");
    cr_assert_str_empty(take_due());
    lists(B, "20:00");
    cr_assert_str_eq(take_due(), "20:00");
    firings_clear(&firings);
}

Test(alert_firings, a_silence_holds_until_another_peer_has_the_only_word) {
    lists_as(A, "suppressed", "00:00");
    firings_lose_sight(&firings, A);
    cr_assert_str_empty(take_due());

    lists_as(A, "unprocessed", "00:00");
    lists(B, "00:00");
    cr_assert_str_empty(take_due());
    firings_lose_sight(&firings, A);
    cr_assert_str_eq(take_due(), "00:00");

    lists(A, NULL);
    lists(B, NULL);
    cr_assert_null(firings.by_key);
}
