#include <inttypes.h>

#include "client/timeline/stack-builder.h"
#include "tests/unit/flow-script.h"

SUITE(stack_builder);

/*
 * Draws slices as nested brackets, checking on the way what must hold for any input. A ? marks a
 * begin or an end that was inferred, a > a begin by a jump, a ~ a jump that is no call,
 * and a * a sample.
 */
typedef struct Drawing {
    SliceSink sink;
    bool with_times;
    FILE *out;
    uint64_t time_ns;
    ARRAY(const Symbol *) open;
} Drawing;

static int accept_track(_unused_ SliceSink *sink, _unused_ const Track *track,
                        _unused_ Error *error) {
    return 0;
}

static bool fits(Drawing *drawing, const SliceEvent *slice) {
    size_t open = drawing->open.count;

    if (slice->time_ns < drawing->time_ns)
        return false;
    drawing->time_ns = slice->kind == SLICE_GAP ? slice->until_ns : slice->time_ns;

    if (slice->kind == SLICE_GAP)
        return slice->depth == open && slice->until_ns >= slice->time_ns;
    if (slice->kind == SLICE_BEGIN)
        return slice->depth == open && ARRAY_PUSH(&drawing->open, slice->symbol) == 0;
    drawing->open.count -= slice->kind == SLICE_END;
    return open > 0 && slice->depth == open - 1 && slice->symbol == drawing->open.items[open - 1];
}

static int draw_slices(SliceSink *sink, const SliceEvent *slices, size_t count,
                       _unused_ Error *error) {
    Drawing *drawing = CONTAINER_OF(sink, Drawing, sink);

    for (const SliceEvent *slice = slices; slice < slices + count; slice++) {
        const char *mark = slice->evidence == SEEN_INFERRED  ? "?"
                           : slice->evidence == SEEN_LANDING ? "~"
                                                             : "";

        if (!fits(drawing, slice))
            cr_assert_fail("a slice is out of place at time %" PRIu64, slice->time_ns);
        if (slice->kind == SLICE_BEGIN)
            fprintf(drawing->out, " %s%s(", slice->evidence == SEEN_JUMP ? ">" : mark,
                    slice->symbol->name);
        else if (slice->kind == SLICE_END)
            fprintf(drawing->out, " %s)", mark);
        else if (slice->kind == SLICE_GAP)
            fprintf(drawing->out, " %s-%" PRIu64, slice->cause, slice->until_ns);
        else
            fputs(" *", drawing->out);
        if (drawing->with_times)
            fprintf(drawing->out, "@%" PRIu64, slice->time_ns);
    }
    return 0;
}

static unsigned last_passes;

static const char *draw(const char *script, size_t hold_limit, bool with_times) {
    char *text;
    size_t size;
    Drawing drawing = {{accept_track, draw_slices}, with_times, open_memstream(&text, &size)};

    last_passes = script_play(script, script_track(TIME_MEASURED), hold_limit, &drawing.sink);
    fclose(drawing.out);
    at_teardown(free, text);
    cr_assert_eq(drawing.open.count, 0);
    array_clear(&drawing.open);
    return text + (size > 0);
}

static void check(const char *script, bool with_times, const char *expected) {
    const char *drawn = draw(script, HOLD_ALL, with_times);

    cr_assert_str_eq(drawn, expected, "expected: %s\n but got: %s", expected, drawn);
}

#define assert_slices(script, expected) check(script, false, expected)
#define assert_timed_slices(script, expected) check(script, true, expected)

Test(stack_builder, calls_nest) {
    assert_timed_slices("resume:main call:f@2 call:g@3 return:f@3 return:main@2",
                        "?main(@10 f(@20 g(@30 )@40 )@50 ?)@60");
}

Test(stack_builder, an_empty_stream_has_no_slices) {
    assert_slices("", "");
}

Test(stack_builder, tail_calls_and_stubs_take_over_the_frame) {
    assert_slices("resume:main call:stub@2 jump:f jump:g return:main@2",
                  "?main( stub( ) >f( ) >g( ) ?)");
}

Test(stack_builder, a_return_address_finds_its_frame_among_recursive_ones) {
    assert_slices("resume:f call:f@2 call:f@3 call:g@4 return:f@2 call:h@5",
                  "?f( f( f( g( ) ?) ?) h( ?) ?)");
}

Test(stack_builder, a_return_into_an_older_function_abandons_the_frames_between) {
    assert_slices("resume:main call:f@2 call:g@3 return:main@9 call:h@4",
                  "?main( f( g( ) ?) h( ?) ?)");
}

Test(stack_builder, a_return_that_serves_as_a_jump_keeps_the_frame) {
    assert_slices("resume:main call:f@2 return:x@8 return:main@2", "?main( f( ) ?x( ) ?)");
}

Test(stack_builder, a_return_through_a_trampoline_keeps_the_stack) {
    assert_slices("resume:main call:f@2 return:probe@8 unseen:u resume:main@2 call:g@3",
                  "?main( f( ) ?probe( u-50 ?) g( ?) ?)");
}

Test(stack_builder, a_return_to_an_unknown_place_is_another_stack_until_the_first_resumes) {
    assert_slices("resume:main call:f@2 call:swap@3 return:co@1100 call:swap@4 return:f@3 "
                  "call:swap@5 return:co@4",
                  "?main( f( swap( ) ?) ?) ?co( swap( ) ?) ?main( ?f( swap( ) ?) ?) ?co( ?)");
}

Test(stack_builder, later_returns_tell_apart_stacks_that_were_left_at_one_address) {
    assert_slices("resume:a call:park@2 call:gogo@1001 jump:b@1101 call:park@3 call:gogo@1001 "
                  "jump:park@1001 return:a@2",
                  "?a( park( gogo( ?) ?) ?) ~b( park( gogo( ?) ?) ?) ?a( ~park( ) ?)");
}

Test(stack_builder, a_jump_into_an_older_function_abandons_the_frames_between) {
    assert_slices("resume:main call:f@2 call:g@3 jump:main@1001 call:h@4",
                  "?main( f( g( ?) ~) h( ?) ?)");
}

Test(stack_builder, a_jump_to_the_entry_of_an_older_function_is_a_tail_call) {
    assert_slices("resume:f call:g@2 jump:f@1000", "?f( g( ) >f( ?) ?)");
}

Test(stack_builder, a_jump_back_from_a_nameless_cold_part_stays_at_its_level) {
    assert_slices("resume:f call:f@2 jump:part@1100 jump:f@1001 call:g@3",
                  "?f( f( ) >part( ) ~f( g( ?) ?) ?)");
}

Test(stack_builder, a_named_cold_part_is_its_function) {
    assert_slices("resume:f call:f@2 jump:f.cold@1100 call:g@3 call:h@4 return:f.cold@1101 "
                  "jump:f@1001 jump:f.colder@1200",
                  "?f( f( g( h( ) ?) ) >f.colder( ?) ?)");
}

Test(stack_builder, frames_outlast_unseen_code) {
    assert_timed_slices("resume:main call:jit@2 unseen:u resume:main@2",
                        "?main(@10 jit(@20 u-40@30 ?)@40 ?)@50");
    assert_slices("resume:main call:f@2 call:jit@3 unseen:u resume:f@1001 call:g@4",
                  "?main( f( jit( u-50 ?) g( ?) ?) ?)");
}

Test(stack_builder, what_unseen_code_calls_nests_in_it) {
    assert_slices("resume:f call:jit@2 unseen:u resume:f@1000 return:jit@7 unseen:u resume:f@2",
                  "?f( jit( u-40 ?f( ) u-70 ?) ?)");
}

Test(stack_builder, later_returns_tell_that_unseen_code_has_returned) {
    assert_slices("resume:main call:jit@2 unseen:u resume:leaf@1101 return:main@7",
                  "?main( jit( u-40 ?) ?leaf( ) ?)");
}

Test(stack_builder, a_call_that_a_handler_plants_nests_in_the_interrupted_function) {
    assert_slices("resume:f leave:[i]@1002 resume:h@1100 return:end@8 leave:[s]@9 "
                  "resume:preempt@1200 return:f@1001 call:g@3",
                  "?f( [i]( ) ?h( ) ?end( [s]( ) ?) ?preempt( ) g( ?) ?)");
}

Test(stack_builder, a_signal_at_the_end_of_a_handler_takes_its_place) {
    assert_slices("resume:f leave:[i]@2 resume:h@1000 return:end@8 leave:[s]@9 resume:h@1000 "
                  "return:end@8 leave:[s]@9 resume:f@2",
                  "?f( [i]( ) ?h( ) ?end( [s]( ) ?) ?h( ) ?end( [s]( ) ?) ?)");
}

Test(stack_builder, outer_frames_are_there_from_the_start) {
    assert_timed_slices("resume:c return:b@2 call:d@3 return:b@3 jump:e return:a@4",
                        "?a(@10 ?b(@10 ?c(@10 )@20 d(@30 )@40 )@50 >e(@50 )@60 ?)@70");
}

Test(stack_builder, a_gap_closes_everything_and_lasts_until_the_next_event) {
    assert_timed_slices("resume:a call:b@2 gap:lost gap:worse resume:d return:c@2",
                        "?a(@10 b(@20 ?)@30 ?)@30 lost-40@30 worse-50@40 "
                        "?c(@50 ?d(@50 )@60 ?)@70");
}

Test(stack_builder, time_off_the_cpu_is_cut_to_fit_inside_the_kernel) {
    script_add_off_cpu(1, 5, false);
    script_add_off_cpu(18, 24, false);
    script_add_off_cpu(26, 28, true);
    script_add_off_cpu(45, 99, false);
    assert_timed_slices("resume:f leave:[syscall]@2 resume:f@2 leave:[interrupt]@3",
                        "?f(@10 [syscall](@20 [blocked](@20 )@24 [preempted](@26 )@28 )@30 "
                        "[interrupt](@40 [blocked](@45 )@50 ?)@50 ?)@50");
}

Test(stack_builder, only_time_out_of_sight_can_be_unknown) {
    cr_assert_eq(
        ARRAY_PUSH(&script_trace()->threads.items[0].off_cpu, (OffCpu){1, 45, OFF_CPU_UNKNOWN}), 0);
    assert_timed_slices("resume:f leave:[syscall]@2 resume:f@2 leave:[interrupt]@3",
                        "?f(@10 [syscall](@20 [unknown](@20 )@30 )@30 "
                        "[interrupt](@40 [unknown](@40 )@45 ?)@50 ?)@50");
}

Test(stack_builder, time_off_the_cpu_interrupts_unseen_code) {
    script_add_off_cpu(22, 25, false);
    script_add_off_cpu(44, 99, true);
    assert_timed_slices(
        "resume:f unseen:u resume:f@1001 unseen:v",
        "?f(@10 u-22@20 [blocked](@22 )@25 u-30@25 v-44@40 [preempted](@44 )@50 ?)@50");
}

Test(stack_builder, a_function_that_the_kernel_enters_nests_and_the_old_one_resumes) {
    assert_slices("resume:f leave:[interrupt]@2 resume:handler@7 return:restore@8 "
                  "leave:[syscall]@9 resume:f@2 call:g@3",
                  "?f( [interrupt]( ) ?handler( ) ?restore( [syscall]( ) ?) g( ?) ?)");
}

Test(stack_builder, a_call_out_of_the_filter_ends_when_tracing_resumes) {
    assert_slices("resume:f call:outside@2 leave:[filtered]@0 resume:f@2 call:g@3",
                  "?f( outside( [filtered]( ) ?) g( ?) ?)");
}

Test(stack_builder, an_exec_starts_a_new_stack) {
    assert_slices(
        format("resume:main call:execve@2 leave:[syscall]@%d resume:start@7", SCRIPT_OLD_CODE),
        "?main( execve( [syscall]( ) ?) ?) ?start( ?)");
}

Test(stack_builder, samples_keep_the_frames_that_they_share) {
    assert_timed_slices("sample:a/b sample:a/b sample:a/c/b idle sample:a",
                        "a(@10 b(@10 *@10 *@20 )@30 c(@30 b(@30 *@30 )@40 )@40 )@40 "
                        "a(@50 *@50 ?)@60");
}

Test(stack_builder, each_wait_is_a_slice_of_its_own) {
    assert_slices("wait:a/[blocked] wait:a/[blocked] sample:a",
                  "a( [blocked]( * ) [blocked]( * ) * ?)");
}

Test(stack_builder, a_held_stack_is_no_sample) {
    assert_slices("hold:a/b sample:a/b hold:a/c", "a( b( * ) c( ?) ?)");
}

static const char *repeat(const char *words, size_t times) {
    char *text = at_teardown(free, calloc(times * strlen(words) + 1, 1));

    for (char *end = text; times > 0; times--)
        end = stpcpy(end, words);
    return text;
}

Test(stack_builder, a_stack_that_only_grows_is_cut_off) {
    const char *script = format("resume:f %s", repeat("call:f@2 ", STACK_MAX_FRAMES + 10));

    assert_contains(draw(script, HOLD_ALL, false), "?) the stack is too deep to follow");
}

Test(stack_builder, returns_that_are_lost_in_unseen_code_do_not_pile_up) {
    static const char *const rounds[] = {
        "call:f@2 call:jit@3 unseen:u resume:f@1001 ",
        "call:jit@3 unseen:u resume:f@1000 ",
        "unseen:u leave:[syscall]@0 resume:g@1100 ",
    };

    for (size_t i = 0; i < ELEMENTSOF(rounds); i++) {
        size_t depth = 0, deepest = 0;

        for (const char *c = draw(format("resume:f %s", repeat(rounds[i], 5000)), HOLD_ALL, false);
             *c; c++) {
            depth += (*c == '(') - (*c == ')');
            deepest = MAX(deepest, depth);
        }
        cr_assert_lt(deepest, 40, "%zu deep with %s", deepest, rounds[i]);
    }
}

static const char *random_script(unsigned *seed, size_t words) {
    static const char *const kinds[] = {"call",   "call", "call",   "return", "return", "return",
                                        "return", "jump", "resume", "leave",  "unseen"};
    static const char *const names[] = {"a",      "b",    "c",       "d",
                                        "a.cold", "gogo", "longjmp", "_Unwind_"};
    static const int addresses[] = {0, 1, 2, 1000, 1001, 1002, 1100, 1101};
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    while (words-- > 0) {
        const char *kind = rand_r(seed) % 200 ? kinds[rand_r(seed) % ELEMENTSOF(kinds)] : "gap";
        const char *name = names[rand_r(seed) % ELEMENTSOF(names)];

        fprintf(out, "%s:%s@%d ", kind, name, addresses[rand_r(seed) % ELEMENTSOF(addresses)]);
    }
    fclose(out);
    return at_teardown(free, text);
}

Test(stack_builder, any_events_give_the_same_sound_slices_however_they_are_held_and_batched) {
    static const size_t limits[] = {1, 7, 100, 700};

    for (uint64_t time_ns = 0; time_ns < 30000; time_ns += 37)
        script_add_off_cpu(time_ns, time_ns + 16, time_ns % 2);

    for (unsigned seed = 1, round = 0; round < 40; round++) {
        const char *script = random_script(&seed, 3000);
        const char *expected = draw(script, HOLD_ALL, true);

        cr_assert_eq(last_passes, 1);
        for (size_t i = 0; i < ELEMENTSOF(limits); i++) {
            script_batch_events = 1 + (size_t)rand_r(&seed) % (2 * limits[i]);
            cr_assert(streq(draw(script, limits[i], true), expected), "round %u, holding %zu",
                      round, limits[i]);
            cr_assert(last_passes == 2 || (last_passes == 1 && limits[i] > 7));
        }
    }
}
