#include "client/timeline/inline-frames.h"

static void put_inlined(InlineFrames *inliner, SliceKind kind, const InlinedCall *call,
                        const SliceEvent *cause) {
    inliner->open_calls -= kind == SLICE_END;
    filter_pass(&inliner->out, (SliceEvent){
                                   .time_ns = cause->time_ns,
                                   .address = cause->address,
                                   .symbol = call->symbol,
                                   .depth = (uint32_t)inliner->frames.count + inliner->open_calls,
                                   .kind = kind,
                                   .evidence = SEEN_INLINED,
                               });
    inliner->open_calls += kind == SLICE_BEGIN;
}

static bool lies_within(const InlinedCall *call, const InlinedCall *outer) {
    while (call && call != outer)
        call = call->outer;
    return call == outer;
}

/* Ends and begins calls in the innermost real frame, until `target` is the innermost. */
static void move_to(InlineFrames *inliner, const InlinedCall *target, const SliceEvent *cause) {
    const InlinedCall **top = &inliner->frames.items[inliner->frames.count - 1];
    const InlinedCall *open = TAKE(*top, target), *entered[MAX_INLINE_DEPTH];
    size_t count = 0;

    for (; !lies_within(target, open); open = open->outer)
        put_inlined(inliner, SLICE_END, open, cause);
    for (; target && target != open; target = target->outer)
        entered[count++] = target;
    while (count > 0)
        put_inlined(inliner, SLICE_BEGIN, entered[--count], cause);
}

static InlinedSpan look_up(InlineFrames *inliner, uint64_t address, uint64_t time_ns) {
    struct InlinePlace *place = &inliner->cache[address % ELEMENTSOF(inliner->cache)];

    if (time_ns >= inliner->cache_until_ns) {
        memset(inliner->cache, 0, sizeof(inliner->cache));
        inliner->cache_until_ns = address_space_next_change(inliner->space, time_ns);
    }
    if (place->address != address || place->span.size == 0)
        *place =
            (struct InlinePlace){address, address_space_inlined(inliner->space, address, time_ns)};
    return place->span;
}

static void on_run(InlineFrames *inliner, SliceEvent run) {
    while (run.address <= run.last_address) {
        InlinedSpan span = look_up(inliner, run.address, run.time_ns);

        move_to(inliner, span.innermost, &run);
        if (span.size > run.last_address - run.address)
            break;
        run.address += span.size;
    }
}

static void on_slice(InlineFrames *inliner, SliceEvent slice) {
    bool in_frame = inliner->frames.count > 0;

    if (slice.kind == SLICE_RUN) {
        if (in_frame)
            on_run(inliner, slice);
        return;
    }

    if (slice.kind == SLICE_BEGIN) {
        inliner->frames.items[inliner->frames.count++] = NULL;
    } else if (slice.kind == SLICE_END && in_frame) {
        move_to(inliner, NULL, &slice);
        inliner->frames.count--;
    }
    slice.depth += inliner->open_calls;
    filter_pass(&inliner->out, slice);
}

static int write_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    InlineFrames *inliner = CONTAINER_OF(sink, InlineFrames, sink);

    if (ARRAY_RESERVE(&inliner->frames, count) < 0)
        return error_oom(error);

    inliner->out.error = error;
    for (size_t i = 0; i < count; i++)
        on_slice(inliner, slices[i]);
    return filter_flush(&inliner->out);
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    InlineFrames *inliner = CONTAINER_OF(sink, InlineFrames, sink);

    inliner->space = track->thread->space;
    return inliner->out.next->begin_track(inliner->out.next, track, error);
}

SliceSink *inline_frames_init(InlineFrames *inliner, SliceSink *next) {
    *inliner = (InlineFrames){.sink = {begin_track, write_slices}, .out.next = next};
    return &inliner->sink;
}

void inline_frames_clear(InlineFrames *inliner) {
    array_clear(&inliner->frames);
}
