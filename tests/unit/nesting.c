/* In these scripts, the number after a function is its stack pointer. */
#include "tests/unit/slice-log.h"

SUITE(nesting);

static const char *nest(const char *script, size_t hold_limit) {
    Track track = script_track(TIME_MEASURED);
    SliceLog *log = slice_log_new();

    track.by_stack_pointer = true;
    script_play(script, track, hold_limit, &log->sink);
    log->sink.finish(&log->sink, NULL);
    return slice_log_text(log);
}

/* Whether the stream is decoded once or twice must make no difference. */
#define assert_nests(script, expected)                  \
    do {                                                \
        cr_assert_str_eq(nest(script, 1000), expected); \
        cr_assert_str_eq(nest(script, 1), expected);    \
    } while (0)

Test(nesting, with_entries_alone_every_end_is_inferred) {
    assert_nests("entry:main@90 entry:f@80 entry:g@70 entry:h@80",
                 "main(@10 f(@20 g(@30 ?)@40 ?)@40 h(@40 ?)@50 ?)@50");
}

Test(nesting, entries_alone_are_never_held_back) {
    Track track = script_track(TIME_ENTRIES);

    track.by_stack_pointer = true;
    cr_assert_eq(script_play("call:f@8 call:g@7 call:h@9", track, 1, &slice_log_new()->sink), 1);
}

Test(nesting, exits_end_their_own_frames_in_a_recursion) {
    assert_nests("call:f@90 call:f@80 return:f@80 return:f@90", "f(@10 f(@20 )@30 )@40");
}

Test(nesting, a_function_that_is_switched_off_ends_with_the_calls_inside_it) {
    assert_nests("call:main@90 call:f@80 call:g@70 mute:f return:g@70 call:g@70",
                 "main(@10 f(@20 g(@30 )@50 ?)@50 g(@60 ?)@70 ?)@70");
}

Test(nesting, a_tail_call_takes_the_frame_over) {
    assert_nests("call:main@90 call:f@80 call:g@80 return:g@80 return:main@90",
                 "main(@10 f(@20 ?)@20 g(@30 )@40 )@50");
}

Test(nesting, an_inlined_call_shares_its_hosts_frame) {
    assert_nests("call:f@80 inline:g@80 return:g@80 inline:g@80 call:h@80 return:h@80",
                 "f(@10 g(@20 )@30 g(@40 ?)@40 ?)@40 h(@50 )@60");
}

Test(nesting, a_handler_on_a_higher_stack_interrupts) {
    assert_nests("call:f@80 call:h@9000 call:g@8000 return:g@8000 return:h@9000 return:f@80",
                 "f(@10 h(@20 g(@30 )@40 )@50 )@60");
    assert_nests("call:main@90 call:f@80 call:h@9000 call:g@80 return:g@80 return:main@90",
                 "main(@10 f(@20 h(@30 ?)@30 ?)@30 g(@40 )@50 )@60");
}

Test(nesting, a_span_is_split_where_it_outlasts_its_call) {
    assert_nests("call:open@80 begin:s@80 return:open@80 call:f@80 return:f@80 end:s@90",
                 "open(@10 s(@20 ?)@30 )@30 ?s(@30 f(@40 )@50 )@60");
}

Test(nesting, the_end_of_a_span_waits_for_the_calls_inside_it) {
    assert_nests("begin:s@90 call:close@80 end:s@80 return:close@80 call:f@80",
                 "s(@10 close(@20 )@40 )@40 f(@50 ?)@60");
}

Test(nesting, an_abandoned_call_ends_at_the_last_event_that_showed_it) {
    assert_nests("call:main@90 call:f@80 call:g@70 return:main@90",
                 "main(@10 f(@20 g(@30 ?)@30 ?)@30 )@40");
    assert_nests("call:main@90 call:f@80 call:g@70 call:h@80 return:h@80 return:main@90",
                 "main(@10 f(@20 g(@30 ?)@30 ?)@30 h(@40 )@50 )@60");
}

Test(nesting, a_wait_after_an_abandoned_call_goes_to_its_caller) {
    assert_nests("call:main@90 call:f@80 off:[blocked] on:[blocked] return:main@90",
                 "main(@10 f(@20 ?)@20 [blocked](@30 )@40 )@50");
}

Test(nesting, marks_tell_how_long_an_abandoned_call_lasted) {
    assert_nests("call:main@90 call:f@80 jump:main@90 return:main@90", "main(@10 f(@20 ?)@30 )@40");
    assert_nests("call:main@90 call:f@80 throw:f@80 land:main@90 return:main@90",
                 "main(@10 f(@20 ?)@30 )@50");
    assert_nests("call:main@90 call:f@80 land:main@90 return:main@90", "main(@10 f(@20 ?)@30 )@40");
}

Test(nesting, a_suspended_context_collects_no_time) {
    assert_nests("resume call:main@90 suspend:a@80 new:b@9000 call:f@9000 suspend:b@8000 "
                 "switch:a@90 suspend:a@80 switch:b@9000 return:f@9000 return:main@90",
                 "main(@20 )@30 f(@50 )@60 ?main(@70 )@80 ?f(@90 )@100 ?main(@100 )@110");
}

Test(nesting, real_stacks_show_the_calls_that_have_no_event) {
    assert_nests("resume call:f@70 sample:main/loop/f return:f@70",
                 "?main(@10 ?loop(@10 f(@20 )@40 ?)@50 ?)@50");
    assert_nests("resume sample:main/once/f return:f@70 return:once@80 call:g@80",
                 "?main(@10 ?once(@10 ?f(@10 )@30 )@40 g(@50 ?)@60 ?)@60");
    assert_nests("resume call:f@70 call:f@60 sample:main/f/f/f",
                 "?main(@10 ?f(@10 f(@20 f(@30 ?)@50 ?)@50 ?)@50 ?)@50");
}

Test(nesting, no_older_call_is_claimed_that_may_have_ended) {
    assert_nests("resume sample:main/a sample:main/b", "?main(@10 ?)@40");
    assert_nests("resume sample:main/a jump:main@90", "?main(@10 ?)@40");
    assert_nests("resume call:f@70 sample:other/stack", "f(@20 ?)@40");
}

/* The number after a held stack is how many of its frames were steady. */
Test(nesting, an_earlier_stack_counts_only_if_the_events_fit_its_steady_part) {
    assert_nests("resume hold:main/f@1 call:f@70", "?main(@10 f(@30 ?)@40 ?)@40");
    assert_nests("resume hold:main/f@2 call:g@70", "g(@30 ?)@40");
    assert_nests("resume hold:main/brief/f@1 call:f@70", "f(@30 ?)@40");
    assert_nests("resume hold:main/old/f@2 call:f@70 return:f@70 return:new@80",
                 "?new(@10 f(@30 )@40 )@50");
}

Test(nesting, frames_older_than_the_stream_show_by_their_exits) {
    assert_nests("resume call:g@70 return:g@70 return:f@80 call:h@80 return:h@80 return:main@90",
                 "?main(@10 ?f(@10 g(@20 )@30 )@40 h(@50 )@60 )@70");
}

Test(nesting, an_exit_whose_entry_was_missed_claims_no_time) {
    assert_nests("resume call:main@90 return:f@80 call:g@80 return:h@80 return:main@90",
                 "main(@20 ?f(@30 )@30 g(@40 ?h(@50 )@50 ?)@50 )@60");
}

Test(nesting, the_stack_is_learnt_anew_after_a_gap) {
    assert_nests("resume call:main@90 gap:lost resume return:f@80",
                 "main(@20 ?)@30 lost@30-40 ?f(@40 )@50");
}

Test(nesting, any_events_give_slices_that_nest) {
    static const char *const kinds[] = {"call",    "call",   "call",  "return", "return",
                                        "inline",  "entry",  "begin", "end",    "gap",
                                        "return",  "resume", "jump",  "throw",  "land",
                                        "suspend", "switch", "new",   "sample", "hold"};
    unsigned short seed[3] = {1, 2, 3};

    for (int round = 0; round < 400; round++) {
        const char *script = "";

        for (int i = 0; i < 30; i++) {
            const char *kind = kinds[nrand48(seed) % ELEMENTSOF(kinds)];
            long function = nrand48(seed) % 3;

            script = format("%s %s:f%ld@%ld", script, kind, function, 1 + nrand48(seed) % 6 * 3000);
        }
        cr_assert_str_eq(nest(script, 3), nest(script, 1000), "%s", script);
    }
}
