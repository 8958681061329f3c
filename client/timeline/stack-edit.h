/* For the stack builder's own files: each change to the stack, with the slices that show it. */
#pragma once

#include "client/timeline/stack-builder.h"

static inline Frame *top(const StackBuilder *builder) {
    return &builder->stack.items[builder->stack.count - 1];
}

static inline void write_slice(StackBuilder *builder, SliceKind kind, SliceEvidence evidence,
                               const FlowEvent *event, const Symbol *symbol, size_t depth) {
    SliceEvent slice = {
        .time_ns = event->time_ns,
        .address = event->address,
        .symbol = symbol,
        .depth = (uint32_t)depth,
        .kind = kind,
        .evidence = evidence,
    };

    stretch_write(builder->out, slice);
}

/* Opens a frame for the event's symbol. There is always room: see reserve() in stack-builder.c. */
static inline void push(StackBuilder *builder, const FlowEvent *event, SliceEvidence evidence,
                        uint64_t return_address) {
    size_t depth = builder->stack.count++;

    builder->stack.items[depth] = (Frame){event->symbol, return_address};
    write_slice(builder, SLICE_BEGIN, evidence, event, event->symbol, depth);
}

static inline Frame pop(StackBuilder *builder, const FlowEvent *event, SliceEvidence evidence) {
    size_t depth = --builder->stack.count;
    Frame frame = builder->stack.items[depth];

    write_slice(builder, SLICE_END, evidence, event, frame.symbol, depth);
    return frame;
}

static inline void unwind(StackBuilder *builder, const FlowEvent *event, SliceEvidence evidence,
                          size_t keep) {
    while (builder->stack.count > keep)
        pop(builder, event, evidence);
}

static inline void close_all(StackBuilder *builder, const FlowEvent *event) {
    unwind(builder, event, SEEN_INFERRED, 0);
    stretch_end(builder->out);
}

/* Takes the function that the event lands in to have been running all along. */
static inline void land_in_outer_frame(StackBuilder *builder, const FlowEvent *event) {
    stretch_add_outer(builder->out, event->symbol, event->address);
    builder->stack.items[builder->stack.count++] = (Frame){event->symbol};
}

static inline void start_stretch(StackBuilder *builder, const FlowEvent *event) {
    stretch_begin(builder->out, event->time_ns);
    land_in_outer_frame(builder, event);
}

/* The event's function takes the innermost frame over, and will return where that would have. */
static inline void take_over(StackBuilder *builder, const FlowEvent *event, SliceEvidence end,
                             SliceEvidence begin) {
    Frame *frame = top(builder);
    size_t depth = builder->stack.count - 1;

    write_slice(builder, SLICE_END, end, event, frame->symbol, depth);
    write_slice(builder, SLICE_BEGIN, begin, event, event->symbol, depth);
    frame->origin = origin_of(frame->symbol);
    frame->symbol = event->symbol;
}

/* absence.c: for when a thread is out of sight, and for when it comes back. */

/* An absence begins with a FLOW_LEAVE, FLOW_UNSEEN or FLOW_GAP, and ends with any event. */
void begin_absence(StackBuilder *builder, const FlowEvent *event);
void end_absence(StackBuilder *builder, const FlowEvent *event);

/* Needs the events that outlook_init() needs. */
void on_resume(StackBuilder *builder, const FlowEvent *event);

/* transfer.c: returns and jumps out of order. Each needs an open frame, and an outlook's events. */

/* A return to anywhere but the address that the innermost call left behind. */
void on_stray_return(StackBuilder *builder, const FlowEvent *event);

/* A jump that is no tail call. */
void on_stray_jump(StackBuilder *builder, const FlowEvent *event);

/* Looks among the open frames. `role` is that of the function that the event comes from. */
LandingSearch search_stack(StackBuilder *builder, const FlowEvent *event, Role role);

/*
 * Notes that the event was only guessed to land in the innermost frame. Wrong guesses leave frames
 * open for ever, so when there are too many, the outermost of them is taken to be the one.
 */
void mark_guess(StackBuilder *builder, const FlowEvent *event);

/* kernel-frames.c: takes a return, jump or resume that is not plain, if the kernel has a part. */
bool on_kernel_transfer(StackBuilder *builder, const FlowEvent *event);
