#include "client/decode/trail/real-stacks.h"

#include "client/trace/history-names.h"

enum { FEWEST_RECALLED = 4, MOST_RECALLED = 32 };

typedef struct TimedStack {
    uint32_t chain;
    uint64_t time_ns;
} TimedStack;

/* Only these have a stack of their own, from a known moment. */
static bool has_true_stack(const HistoryEntry *entry) {
    return entry->stack && !entry->is_total && !entry->stack_is_borrowed &&
           (entry->kind == ENTRY_SAMPLE || entry->kind == ENTRY_BLOCKED);
}

static void find_next(RealStacks *stacks) {
    const HistoryEntry *entry = &stacks->reader.entry;

    stacks->next_ns = UINT64_MAX;
    while (history_next(&stacks->reader))
        if (has_true_stack(entry)) {
            /* The middle of a wait is safe from any error in the conversion between clocks. */
            stacks->next_ns = entry->from_ns + entry->length_ns / 2;
            return;
        }
}

void real_stacks_init(RealStacks *stacks, TrailSites *sites, const TraceThread *thread) {
    *stacks = (RealStacks){sites, history_reader(sites->trace, thread)};
    find_next(stacks);
}

void real_stacks_clear(RealStacks *stacks) {
    backtrace_clear(&stacks->stack);
}

/* gcc moves rare code, such as a catch block, to "parse.cold", which stands in for its function. */
static bool has_cold_part(const Backtrace *stack) {
    return ARRAY_FIND(frame, &stack->frames, strstr(frame->symbol->name, ".cold"));
}

/* A stack that would lack some of its functions is left empty. */
static int name_stack(TrailSites *sites, TimedStack timed, Backtrace *stack) {
    size_t kept = 0;

    if (history_name_stack(sites->trace, timed.chain, timed.time_ns, stack) < 0)
        return -ENOMEM;

    if (!stack->complete || has_cold_part(stack))
        stack->frames.count = 0;
    ARRAY_FOREACH(frame, &stack->frames) {
        int r = trail_sites_is_recorded(sites, frame->address, timed.time_ns);
        if (r < 0)
            return r;
        if (r > 0)
            stack->frames.items[kept++] = *frame;
    }
    stack->frames.count = kept;
    return 0;
}

static TimedStack pass_next(RealStacks *stacks) {
    TimedStack timed = {stacks->reader.entry.stack, stacks->next_ns};

    find_next(stacks);
    return timed;
}

int real_stacks_take(RealStacks *stacks) {
    return name_stack(stacks->sites, pass_next(stacks), &stacks->stack);
}

static size_t count_shared(const Backtrace *a, const Backtrace *b) {
    size_t shared = 0;

    while (shared < MIN(a->frames.count, b->frames.count) &&
           a->frames.items[a->frames.count - 1 - shared].symbol ==
               b->frames.items[b->frames.count - 1 - shared].symbol)
        shared++;
    return shared;
}

int real_stacks_recall(RealStacks *stacks, uint64_t time_ns, size_t *ret_steady) {
    _cleanup_(backtrace_clear) Backtrace other = {0};
    TimedStack latest[MOST_RECALLED];
    size_t steady = 0, count = 0, passed = 0;

    while (stacks->next_ns < time_ns)
        latest[passed++ % MOST_RECALLED] = pass_next(stacks);

    for (size_t i = passed - MIN(passed, MOST_RECALLED); i < passed; i++) {
        if (name_stack(stacks->sites, latest[i % MOST_RECALLED], &other) < 0)
            return -ENOMEM;
        if (other.frames.count == 0)
            continue;

        /* Prefer one that goes beyond the steady frames, as the events must be fitted on to it. */
        steady =
            count++ == 0 ? other.frames.count : MIN(steady, count_shared(&other, &stacks->stack));
        if (count == 1 || other.frames.count > steady) {
            Backtrace spare = stacks->stack;

            stacks->stack = other;
            other = spare;
        }
    }
    *ret_steady = count >= FEWEST_RECALLED ? steady : 0;
    return 0;
}
