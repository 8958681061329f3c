#include "client/timeline/nesting-marks.h"

#include "client/timeline/open-frames.h"

void nesting_on_throw(Nesting *nesting, const FlowEvent *event) {
    unwind_to_reporter(nesting, event);
    nesting->throwing = true;
    nesting->untouched = nesting->stack.count;
    nesting->unwinds_by_exits = false;
}

/* Calls that were inlined into the frame are left too, but for those that the landing lies in. */
static size_t depth_of_landing(const Nesting *nesting, const FlowEvent *event) {
    size_t depth = depth_at(nesting, sp_of(event)), at = depth;

    if (nesting->throwing && nesting->unwinds_by_exits)
        return depth;
    while (at > 0 && frame_under(nesting, at)->sp == sp_of(event))
        at--;
    for (uint32_t spared = 0; at < depth; at++)
        if (nesting->stack.items[at].inlined && spared++ == event->inlined)
            break;
    return at;
}

void nesting_on_landing(Nesting *nesting, const FlowEvent *event) {
    size_t depth = depth_of_landing(nesting, event);

    /* A library has thrown, and its caller was waiting for it until now. */
    if (!TAKE(nesting->throwing, false))
        confirm(nesting, event);
    unwind_to(nesting, depth, event);
    if (top_of(nesting)->sp == UINT64_MAX && sp_of(event) > nesting->highest_sp)
        older_frames_on_landing(&nesting->older, event->symbol);
}

void nesting_on_jump(Nesting *nesting, const FlowEvent *event) {
    nesting->throwing = false;
    nesting_on_landing(nesting, event);
}

/* A new stretch begins at `now`, with the context's frames if it is known. */
static void switch_to(Nesting *nesting, const Context *context, const FlowEvent *now) {
    begin_stretch(nesting, now->time_ns);
    if (!context)
        return;

    ARRAY_FOREACH(frame, &context->frames) {
        put_slice(nesting, SLICE_BEGIN, SEEN_INFERRED, now, frame->symbol);
        nesting->stack.items[nesting->stack.count++] = *frame;
    }
    nesting->highest_sp = context->highest_sp;
    nesting->base = context->base;
    suspended_remove(&nesting->suspended, context);
}

int nesting_on_suspend(Nesting *nesting, const FlowEvent *event) {
    Context context = {event->address, sp_of(event), nesting->base, nesting->highest_sp};

    unwind_to_reporter(nesting, event);
    int r = suspended_add(&nesting->suspended, context, &nesting->stack);
    while (nesting->stack.count > 0)
        pop(nesting, event, SEEN_STATE); /* The context leaves the CPU. */
    return r;
}

void nesting_on_switch(Nesting *nesting, const FlowEvent *event) {
    const Context *context =
        event->kind == FLOW_SWITCH ? suspended_find(&nesting->suspended, event->address) : NULL;

    /* setcontext() can serve as a longjmp. */
    if (!context && event->kind == FLOW_SWITCH &&
        frame_under(nesting, depth_at(nesting, sp_of(event)))->sp == sp_of(event)) {
        nesting_on_jump(nesting, event);
        return;
    }
    close_all(nesting, event);
    switch_to(nesting, context, event);
    if (event->kind == FLOW_NEW_STACK)
        nesting->base = sp_of(event);
}

/* libc goes on in the context's `uc_link`, and only the address of a later event tells which. */
void nesting_on_context_end(Nesting *nesting, const FlowEvent *event) {
    close_all(nesting, event);
    begin_stretch(nesting, event->time_ns);
    nesting->base = sp_of(event); /* It may go on after all, if that was a tail call. */
    nesting->adrift = true;
}

void nesting_find_linked_context(Nesting *nesting, const FlowEvent *event) {
    const Context *context = suspended_find_near(&nesting->suspended, sp_of(event));

    if (context) {
        stretch_end(nesting->out);
        switch_to(nesting, context, &(FlowEvent){nesting->alive_ns});
    }
}
