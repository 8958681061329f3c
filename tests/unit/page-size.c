/* The page stays small whatever it is made from, and what it adds up stays true. */
#include "client/export/page/sketch.h"
#include "tests/unit/flow-script.h"
#include "tests/unit/page-fixture.h"

SUITE(page_size);

enum { MAX_BYTES = 5 * 1000 * 1000, PIECE_KINDS = PIECE_BLEND_REST + 1 };

static json_object *timeline_of(const char *page) {
    const char *start = strchr(strstr(page, "id=\"timeline-data\""), '{');

    return parse_json(format("%.*s", (int)(strstr(start, "</script>") - start), start));
}

static int64_t number_in(json_object *array, size_t index) {
    return json_object_get_int64(json_object_array_get_idx(array, index));
}

typedef struct LaneSums {
    int64_t ns[STACK_GAP + 1];
    int64_t first_exact_ns, last_exact_ns; /* Of the pieces that are not added up. */
    int64_t longest_exact_ns;
} LaneSums;

static LaneSums add_up_lane(json_object *timeline, size_t index) {
    json_object *lane = json_at(timeline, format("/lanes/%zu", index));
    json_object *pieces = json_at(lane, "/pieces"), *stacks = json_at(timeline, "/stacks");
    LaneSums sums = {.first_exact_ns = INT64_MAX};
    int64_t at_ns = int_at(lane, "/from");

    for (size_t i = 0; i < json_object_array_length(pieces); i += 2) {
        int64_t length_ns = number_in(pieces, i), code = number_in(pieces, i + 1);

        if (code >= PIECE_KINDS)
            sums.ns[number_in(stacks, (size_t)(code / PIECE_KINDS * 3 - 1))] += length_ns;
        if (code % PIECE_KINDS == PIECE_EXACT) {
            sums.first_exact_ns = MIN(sums.first_exact_ns, at_ns);
            sums.last_exact_ns = at_ns + length_ns;
            sums.longest_exact_ns = MAX(sums.longest_exact_ns, length_ns);
        }
        at_ns += length_ns;
    }
    cr_assert_eq(at_ns, int_at(lane, "/to"));
    return sums;
}

Test(page_size, ten_minutes_of_200_busy_threads_keep_their_sums_and_the_stall_in_full) {
    enum {
        SERVERS = 200,
        STALL_AT_MS = 400 * 1000,
        END_MS = 600 * 1000,
        ROUNDS = END_MS / ROUND_MS
    };
    const int64_t ms = NS_PER_MS;

    skip_under_asan();
    given_service(SERVERS, STALL_AT_MS, END_MS);
    const char *page = read_text(fixture_page());
    json_object *timeline = timeline_of(page);

    cr_assert_lt(strlen(page), MAX_BYTES);
    assert_contains(page, "stalled for 601 ms");
    assert_contains(page, "Around the marks, none are.");
    assert_contains(page, "Elsewhere, the periods are up to ");
    cr_assert_eq(length_at(timeline, "/lanes"), SERVERS + 1);
    cr_assert_eq(add_up_lane(timeline, 1).longest_exact_ns, STALL_MS * ms);

    for (size_t lane = 2; lane <= SERVERS; lane++) {
        LaneSums sums = add_up_lane(timeline, lane);

        cr_assert_eq(sums.ns[STACK_RUNNING], ROUNDS / WORKER_ROUNDS_PER_SAMPLE * ms);
        cr_assert_eq(sums.ns[STACK_BLOCKED], (END_MS - ROUNDS) * ms);
        cr_assert_leq(sums.first_exact_ns, STALL_AT_MS * ms);
        cr_assert_geq(sums.last_exact_ns, (STALL_AT_MS + STALL_MS) * ms);
    }
}

/* These are too few for the limit on pieces, so only the size of the page itself can stop them. */
Test(page_size, very_many_long_names_do_not_break_the_limit) {
    enum { FUNCTIONS = 30000, FIRST_ADDRESS = 0x1000, NAME_BYTES = 190 };
    FILE *map = fopen(scratch("long-names"), "we");

    given_thread(FIXTURE_PID, 0, FUNCTIONS * 1000);
    given_stream(FIXTURE_PID, 0);
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        fprintf(map, "%x 1 f%0*u\n", FIRST_ADDRESS + i, NAME_BYTES, i);
        if (ARRAY_PUSH(&fixture_tables.links, (ChainLink){FIRST_ADDRESS + i}) < 0)
            cr_assert_fail("no memory");
        given_entry((HistoryEntry){i * NS_PER_MS + NS_PER_MS / 2, 0, i + 1, .kind = ENTRY_SAMPLE});
    }
    fclose(map);

    const char *page = read_text(fixture_page("--perf-map", scratch("long-names")));
    cr_assert_lt(strlen(page), MAX_BYTES);
    cr_assert_gt(strlen(page), MAX_BYTES / 4);
    assert_contains(page, "a sample of the rare ones stands for them all");
    cr_assert_eq(add_up_lane(timeline_of(page), 0).ns[STACK_RUNNING],
                 FUNCTIONS * (int64_t)NS_PER_MS);
}

/* As from pt or trail: rounds of short calls, in which function N takes N nanoseconds. */
Test(page_size, millions_of_calls_leave_each_function_its_share) {
    enum { FUNCTIONS = 100, ROUNDS = 20000 };
    _cleanup_(sketch_clear) Sketch sketch = {0};
    Track track = script_track(TIME_MEASURED);
    SliceEvent calls[2 * FUNCTIONS];
    uint64_t time_ns = 0, kept_ns[FUNCTIONS + 1] = {0}, all_ns = 0;
    Highlights none = {0};
    Error error;

    cr_assert_eq(sketch_init(&sketch, script_trace(), &none), 0);
    cr_assert_eq(sketch.sink.begin_track(&sketch.sink, &track, &error), 0);
    for (size_t i = 0; i < ELEMENTSOF(calls); i++)
        calls[i] =
            (SliceEvent){.symbol = symbol_pool_intern(script_trace()->symbols, SYMBOL_FUNCTION,
                                                      format("f%zu", i / 2)),
                         .kind = i % 2 ? SLICE_END : SLICE_BEGIN};
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < ELEMENTSOF(calls); i++)
            calls[i].time_ns = time_ns += i % 2 ? i / 2 + 1 : 0;
        if (sketch.sink.write(&sketch.sink, calls, ELEMENTSOF(calls), &error) < 0)
            cr_assert_fail("%s", error.text);
    }
    cr_assert_eq(sketch.sink.finish(&sketch.sink, &error), 0);
    cr_assert_leq(sketch.lanes.items[0].pieces.count, sketch.piece_limit);
    cr_assert(sketch.blender.has_sampled);

    ARRAY_FOREACH(piece, &sketch.lanes.items[0].pieces) {
        kept_ns[piece->stack] += piece->length_ns;
        all_ns += piece->length_ns;
    }
    cr_assert_eq(all_ns, time_ns);
    for (uint64_t length_ns = 10; length_ns <= FUNCTIONS; length_ns++)
        cr_assert_float_eq((double)kept_ns[length_ns] / (double)(length_ns * ROUNDS), 1, 0.15,
                           "%ju has %ju", (uintmax_t)length_ns, (uintmax_t)kept_ns[length_ns]);
}

Test(page_size, of_very_many_threads_the_idlest_are_left_out) {
    given_service(1100, 400, 1400);

    const char *page = read_text(fixture_page());
    json_object *lanes = json_at(timeline_of(page), "/lanes");

    cr_assert_lt(strlen(page), MAX_BYTES);
    assert_contains(page, "The 101 idlest of 1101 lanes are left out.");
    cr_assert_not_null(json_find(lanes, "name", "server"));
    cr_assert_not_null(json_find(lanes, "name", "keeper"));
}
