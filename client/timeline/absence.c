#include "client/timeline/stack-edit.h"

/* Whether the code that the thread left has been unmapped since, as by an exec. */
static bool code_is_gone(const StackBuilder *builder, const FlowEvent *leave, uint64_t now_ns) {
    if (leave->from == 0 || builder->track->time_quality == TIME_NONE)
        return false;

    const Region *region =
        address_space_find(builder->track->thread->space, leave->from, leave->time_ns);
    return region && region->until_ns <= now_ns;
}

/* Untraced code has returned, or called something, and after a gap perhaps much more. */
static void on_resume_from_outside(StackBuilder *builder, const FlowEvent *event) {
    bool entry = branch_of(&builder->branches, event)->target == TARGET_ENTRY;
    bool lost = builder->lost;
    LandingSearch search = search_stack(builder, event, ROLE_NONE);
    size_t keep = search.best.keep;
    bool innermost = !entry && same_function(top(builder)->symbol, event->symbol);

    if (search.best.clue == CLUE_RETURN_ADDRESS) {
        unwind(builder, event, SEEN_INFERRED, keep);
        return;
    }

    /* From one place in missing code to another: that says nothing about the stack. */
    if (lost && keep == 0 && event[1].kind == FLOW_UNSEEN)
        return;

    if (!innermost && keep > 0) {
        unwind(builder, event, SEEN_INFERRED, keep);
    } else if (!innermost) {
        keep = lost ? landing_by_outlook(&search.outlook, &builder->stack) : 0;
        unwind(builder, event, SEEN_INFERRED, keep ?: builder->stack.count);
        push(builder, event, SEEN_INFERRED, 0);
    }
    if (lost)
        mark_guess(builder, event);
}

/* `expected` is where the thread was stopped. A system call that restarts is just before it. */
static void on_resume_from_kernel(StackBuilder *builder, const FlowEvent *event,
                                  uint64_t expected) {
    bool entry = branch_of(&builder->branches, event)->target == TARGET_ENTRY;

    if (same_function(top(builder)->symbol, event->symbol) &&
        (event->address == expected || !entry))
        return;

    if (event->address == expected) {
        take_over(builder, event, SEEN_INFERRED, SEEN_INFERRED);
    } else if (code_is_gone(builder, &builder->absence, event->time_ns)) {
        close_all(builder, event);
        contexts_clear(&builder->contexts);
        start_stretch(builder, event);
    } else {
        size_t keep = entry ? 0 : search_stack(builder, event, ROLE_NONE).best.keep;

        if (keep > 0) {
            unwind(builder, event, SEEN_INFERRED, keep);
            return;
        }
        push(builder, event, SEEN_INFERRED, expected);
        top(builder)->kind = FRAME_HANDLER;
    }
}

void on_resume(StackBuilder *builder, const FlowEvent *event) {
    const FlowEvent *absence = &builder->absence;

    if (builder->stack.count == 0)
        start_stretch(builder, event);
    else if (builder->lost || absence->symbol == builder->filtered)
        on_resume_from_outside(builder, event);
    else if (top(builder)->kind == FRAME_RESTORER && absence->from != event->address &&
             builder->stack.count > 1)
        on_resume_from_kernel(builder, event, pop(builder, event, SEEN_INFERRED).address);
    else
        on_resume_from_kernel(builder, event, absence->from);
    builder->lost = false;
}

/* Context switches and the trace have clocks of their own, so the intervals are cut to fit. */
static bool take_off_cpu(StackBuilder *builder, uint64_t from_ns, uint64_t to_ns, OffCpu *ret) {
    const TraceThread *thread = builder->track->thread;

    if (builder->track->time_quality == TIME_NONE)
        return false;

    for (; builder->next_off_cpu < thread->off_cpu.count; builder->next_off_cpu++) {
        const OffCpu *off = &thread->off_cpu.items[builder->next_off_cpu];

        *ret = (OffCpu){MAX(off->from_ns, from_ns), MIN(off->to_ns, to_ns), off->state};
        if (ret->from_ns < ret->to_ns)
            return true;
        if (off->to_ns > to_ns)
            break;
    }
    return false;
}

static void write_off_cpu(StackBuilder *builder, const OffCpu *off) {
    const Symbol *state = builder->off_cpu_states[off->state];

    push(builder, &(FlowEvent){off->from_ns, .symbol = state}, SEEN_STATE, 0);
    pop(builder, &(FlowEvent){off->to_ns}, SEEN_STATE);
}

static void write_gap(StackBuilder *builder, uint64_t from_ns, uint64_t to_ns) {
    SliceEvent gap = {
        .time_ns = from_ns,
        .until_ns = to_ns,
        .cause = builder->absence.cause,
        .depth = (uint32_t)builder->stack.count,
        .kind = SLICE_GAP,
    };

    stretch_write(builder->out, gap);
}

/* The frames around it stay open, and must not seem to have run while the thread was waiting. */
static void write_unseen(StackBuilder *builder, uint64_t to_ns) {
    uint64_t from_ns = builder->absence.time_ns;

    for (OffCpu off; take_off_cpu(builder, from_ns, to_ns, &off); from_ns = off.to_ns) {
        write_gap(builder, from_ns, off.from_ns);
        write_off_cpu(builder, &off);
        if (off.to_ns == to_ns)
            return;
    }
    write_gap(builder, from_ns, to_ns);
}

static void write_leave(StackBuilder *builder, const FlowEvent *end) {
    uint64_t from_ns = builder->absence.time_ns;

    push(builder, &builder->absence, SEEN_STATE, 0);
    for (OffCpu off; take_off_cpu(builder, from_ns, end->time_ns, &off); from_ns = off.to_ns)
        write_off_cpu(builder, &off);
    pop(builder, end, end->kind == FLOW_RESUME ? SEEN_STATE : SEEN_INFERRED);
}

void end_absence(StackBuilder *builder, const FlowEvent *event) {
    builder->absent = false;
    if (builder->absence.kind == FLOW_LEAVE)
        write_leave(builder, event);
    else if (builder->absence.kind == FLOW_UNSEEN)
        write_unseen(builder, event->time_ns);
    else
        write_gap(builder, builder->absence.time_ns, event->time_ns);
}

void begin_absence(StackBuilder *builder, const FlowEvent *event) {
    if (event->kind == FLOW_GAP)
        close_all(builder, event);
    builder->absence = *event;
    builder->absent = true;
    builder->lost |= event->kind == FLOW_UNSEEN;
}
