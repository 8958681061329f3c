/* Runs of instructions, through a compiled function with two levels of inlining. */
#include "client/timeline/inline-frames.h"

#include "tests/support/support.h"
#include "tests/unit/live-space.h"

SUITE(inline_frames);

static const char *written = "";

static int begin_track(_unused_ SliceSink *sink, _unused_ const Track *track,
                       _unused_ Error *error) {
    return 0;
}

static int note_slices(_unused_ SliceSink *sink, const SliceEvent *slices, size_t count,
                       _unused_ Error *error) {
    for (const SliceEvent *slice = slices; slice < slices + count; slice++)
        written = format("%s%c%s:%u ", written, slice->kind == SLICE_BEGIN ? '+' : '-',
                         slice->symbol->name, slice->depth);
    return 0;
}

static SymbolSpan find_function(AddressSpace *space, const char *name) {
    SymbolSpan span = {0};

    do
        span = address_space_symbol(space, span.end, 0);
    while (!streq(span.symbol->name, name) && span.end < 16 * KIB);
    cr_assert_str_eq(span.symbol->name, name);
    return span;
}

Test(inline_frames, nest_between_real_frames_and_end_with_them) {
    ok(run("cc", "-g", source_path("tests/programs/inlining.c"), "-o", scratch("program")));
    AddressSpace *space = trace_of_file(scratch("program"))->spaces.items[0];
    SymbolSpan outer = find_function(space, "outer"), leaf = find_function(space, "leaf");
    _cleanup_(inline_frames_clear) InlineFrames inliner;
    SliceSink notes = {begin_track, note_slices}, *sink = inline_frames_init(&inliner, &notes);
    uint64_t in_inner = outer.start;
    Error error;

    for (const InlinedCall *call = NULL; !call || !call->outer;) {
        cr_assert_lt(++in_inner, outer.end);
        call = address_space_inlined(space, in_inner, 0).innermost;
    }

    const SliceEvent slices[] = {
        {.kind = SLICE_BEGIN, .symbol = outer.symbol},
        {.kind = SLICE_RUN, .address = outer.start, .last_address = outer.end - 1},
        {.kind = SLICE_RUN, .address = outer.start, .last_address = in_inner},
        {.kind = SLICE_BEGIN, .symbol = leaf.symbol, .depth = 1},
        {.kind = SLICE_RUN, .address = leaf.start, .last_address = leaf.end - 1},
        {.kind = SLICE_END, .symbol = leaf.symbol, .depth = 1},
        {.kind = SLICE_END, .symbol = outer.symbol},
    };
    cr_assert_eq(sink->begin_track(sink, &(Track){&(TraceThread){.space = space}}, &error), 0);
    cr_assert_eq(sink->write(sink, slices, ELEMENTSOF(slices), &error), 0);
    cr_assert_str_eq(written, "+outer:0 +middle:1 +inner:2 -inner:2 -middle:1 "
                              "+middle:1 +inner:2 +leaf:3 -leaf:3 -inner:2 -middle:1 -outer:0 ");
}
