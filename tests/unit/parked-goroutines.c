/* What the report says of other goroutines during a slow call, in histories that are made up. */
#include "tests/unit/history-fixture.h"

SUITE(parked_goroutines);

enum { CALLER = 0xc000, START_MS = 1000, LENGTH_MS = 500, END_MS = 2000 };

static void given_sighting(SightingKind kind, const char *stack, uint32_t count) {
    uint64_t ms = kind == SIGHTING_AT_SNAPSHOT ? END_MS : START_MS + LENGTH_MS / 2;
    GoroutineSighting sighting = {
        kind,  ms * NS_PER_MS,       kind == SIGHTING_OF_CALL ? CALLER : 0,
        count, text_chain("select"), stack_chain(stack)};

    cr_assert_eq(ARRAY_PUSH(&fixture_tables.goroutines, sighting), 0);
}

/* The call is parked in 0xb, and two others in 0xc. */
static void given_slow_call(void) {
    given_thread(FIXTURE_PID, 0, END_MS * UINT64_C(1000));
    given_stream(FIXTURE_PID, 0);
    SAMPLE(UINT64_C(500), "af");
    fixture_manifest.trigger = (ManifestTrigger){TRIGGER_SLOW,
                                                 FIXTURE_PID,
                                                 (START_MS + LENGTH_MS) * NS_PER_MS,
                                                 .function = "main.handle",
                                                 .goroutine = CALLER,
                                                 START_MS * NS_PER_MS,
                                                 LENGTH_MS * NS_PER_MS,
                                                 100 * NS_PER_MS};
    given_sighting(SIGHTING_OF_CALL, "ab", 1);
    given_sighting(SIGHTING_DURING_CALL, "ab", 1);
    given_sighting(SIGHTING_DURING_CALL, "ac", 2);
}

Test(parked_goroutines, those_that_the_snapshot_lacks_have_moved_on) {
    given_slow_call();
    given_sighting(SIGHTING_AT_SNAPSHOT, "ad", 1);
    given_sighting(SIGHTING_AT_SNAPSHOT, "", 1);
    assert_contains(fixture_report_text(), "Meanwhile 2 others, since moved on, waited (select)");
}

Test(parked_goroutines, unless_they_can_be_among_those_that_it_did_not_list) {
    given_slow_call();
    given_sighting(SIGHTING_AT_SNAPSHOT, "ad", 1);
    given_sighting(SIGHTING_AT_SNAPSHOT, "", 2);
    assert_contains(fixture_report_text(), "Meanwhile 2 others, not seen since, waited (select)");
}

/* As when the process has ended by then. */
Test(parked_goroutines, without_a_list_at_the_snapshot_none_is_singled_out) {
    given_slow_call();
    const char *report = fixture_report_text();

    assert_contains(report, "The slow call's goroutine was parked");
    assert_lacks(report, "Meanwhile");
}
