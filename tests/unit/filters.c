#include "client/timeline/filter.h"
#include "tests/unit/slice-log.h"

SUITE(filters);

#define CALLS "resume:main call:f@1 call:g@2 return:f@2 return:main@1 call:h@3 return:main@3"
#define WITH_GAP "resume:main call:f@1 gap:lost resume:g call:h@2 return:g@2"

static void play(const char *script, SliceSink *filter) {
    script_play(script, script_track(TIME_MEASURED), 1000, filter);
    cr_assert_eq(filter->finish(filter, &(Error){0}), 0);
    slice_sink_free(filter);
}

static const char *between(const char *script, uint64_t from_ns, uint64_t to_ns) {
    SliceLog *log = slice_log_new();
    SliceSink *filter;

    cr_assert_eq(window_filter_new(from_ns, to_ns, &script_trace()->warnings, &log->sink, &filter),
                 0);
    play(script, filter);
    return slice_log_text(log);
}

static SliceLog *log_at_least(const char *script, uint64_t min_ns) {
    SliceLog *log = slice_log_new();
    SliceSink *filter;

    cr_assert_eq(duration_filter_new(min_ns, &script_trace()->warnings, &log->sink, &filter), 0);
    play(script, filter);
    return log;
}

static const char *at_least(const char *script, uint64_t min_ns) {
    return slice_log_text(log_at_least(script, min_ns));
}

Test(filters, what_straddles_a_cut_is_clipped_and_marked) {
    cr_assert_str_eq(between(CALLS, 25, 65), "|main(@25 |f(@25 g(@30 )@40 )@50 h(@60 |)@65 |)@65");
    cr_assert_str_eq(between(CALLS, 33, 34), "|main(@33 |f(@33 |g(@33 |)@34 |)@34 |)@34");
    cr_assert_str_eq(between(CALLS, 60, 70), "|main(@60 h(@60 )@70 |)@70");
    cr_assert_eq(script_trace()->warnings.count, 0);
}

Test(filters, a_gap_is_clipped_like_a_slice) {
    cr_assert_str_eq(between(WITH_GAP, 33, 36), "lost@33-36");
    cr_assert_str_eq(between(WITH_GAP, 25, 35), "|main(@25 |f(@25 ?)@30 ?)@30 lost@30-35");
    cr_assert_str_eq(between(WITH_GAP, 35, 45), "lost@35-40 ?g(@40 |)@45");
}

Test(filters, an_empty_result_is_explained) {
    cr_assert_str_eq(between(CALLS, 1, 9), "");
    cr_assert_str_eq(between(CALLS, 81, 99), "");
    cr_assert_str_eq(at_least(CALLS, 71), "");

    const Strings *warnings = &script_trace()->warnings;
    cr_assert_eq(warnings->count, 3);
    assert_contains(warnings->items[1], "lasts 70 ns, from @10 to @80");
    assert_contains(warnings->items[2], "no call lasts 71 ns");
}

Test(filters, a_slice_of_just_the_least_duration_stays) {
    cr_assert_str_eq(at_least(CALLS, 30), "?main(@10 f(@20 )@50 ?)@80");
    cr_assert_str_eq(at_least(CALLS, 31), "?main(@10 ?)@80");
}

Test(filters, gaps_outlive_the_slices_around_them) {
    cr_assert_str_eq(at_least(WITH_GAP, 25), "lost@30-40 ?g(@40 ?)@70");
    cr_assert_str_eq(at_least("resume:main gap:lost", 25), "lost@20-30");
}

Test(filters, samples_go_to_the_innermost_slice_that_is_left) {
    cr_assert_str_eq(
        at_least("sample:main/f sample:main/g/h wait:main/g/[blocked] sample:other", 20),
        "main(@10 *main@10 g(@20 *g@20 )@40 )@40");
}

/* The plain way, with all slices at hand. */
static void drop_short_slices(SliceLog *log, uint64_t min_ns) {
    size_t kept = 0, begins[100];

    ARRAY_FOREACH(slice, &log->slices) {
        if (slice->kind == SLICE_BEGIN)
            begins[slice->depth] = kept;
        if (slice->kind == SLICE_END &&
            slice->time_ns - log->slices.items[begins[slice->depth]].time_ns < min_ns)
            kept = begins[slice->depth];
        else
            log->slices.items[kept++] = *slice;
    }
    log->slices.count = kept;
}

Test(filters, random_calls_are_filtered_as_if_all_were_known_at_once) {
    unsigned short seed[3] = {7, 8, 9};

    for (uint64_t min_ns = 5; min_ns < 800; min_ns += 5) {
        SliceLog *whole = slice_log_new();
        const char *script = "resume:f0";

        for (int i = 0, depth = 0; i < 80; i++)
            if (depth == 0 || nrand48(seed) % 2)
                depth++, script = format("%s call:f%d@%d", script, depth, depth);
            else
                script = format("%s return:f%d@%d", script, depth - 1, depth), depth--;

        script_play(script, script_track(TIME_MEASURED), 1000, &whole->sink);
        drop_short_slices(whole, min_ns);
        cr_assert_str_eq(at_least(script, min_ns), slice_log_text(whole));
    }
}
