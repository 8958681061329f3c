#include "client/report/long-waits.h"

#include "client/trace/history-names.h"

/* The limit for one thread and stack is this share of the first, but within the other two. */
enum { WAITS_FOR_ALL_THREADS = 4000, FEWEST_WAITS = 2, MOST_WAITS = 200 };

enum { MAX_FRAMES = 256 }; /* The innermost of a deeper stack. */

typedef struct StackWaits {
    uint64_t stack;
    ARRAY(HistoryEntry) longest; /* Longest first. */
    UT_hash_handle hh;
} StackWaits;

static void forget_thread(LongWaits *waits) {
    for (StackWaits *place = waits->by_stack; place; place = place->hh.next)
        array_clear(&place->longest);
    HASH_FREE(waits->by_stack);
}

void long_waits_clear(LongWaits *waits) {
    forget_thread(waits);
    array_clear(&waits->list);
    array_clear(&waits->frames);
}

static size_t limit_for_stack(const Trace *trace) {
    size_t share = WAITS_FOR_ALL_THREADS / trace->threads.count;

    return share < FEWEST_WAITS ? FEWEST_WAITS : MIN(share, MOST_WAITS);
}

/* A wait that the window touches is kept whole. */
static bool is_selected(const Trace *trace, const HistoryEntry *entry) {
    return entry->length_ns >= trace->options.min_duration_ns &&
           trace_time_in_window(trace, entry->from_ns, entry_end(entry)) > 0;
}

int long_waits_add(LongWaits *waits, const Trace *trace, const HistoryEntry *entry) {
    if (!entry_is_long_wait(entry) || !is_selected(trace, entry))
        return 0;

    uint64_t stack = entry->stack;
    StackWaits *place = HASH_GET_OR_NEW(waits->by_stack, stack, &stack);
    if (!place)
        return -ENOMEM;

    waits->count++;
    if (place->longest.count < limit_for_stack(trace)) {
        if (ARRAY_PUSH(&place->longest, *entry) < 0)
            return -ENOMEM;
    } else if (place->longest.items[place->longest.count - 1].length_ns >= entry->length_ns) {
        return 0;
    }

    HistoryEntry *at = &place->longest.items[place->longest.count - 1];
    for (; at > place->longest.items && at[-1].length_ns < entry->length_ns; at--)
        *at = at[-1];
    *at = *entry;
    return 0;
}

static int add_frames(LongWaits *waits, const Backtrace *stack, const Symbol *truncated) {
    size_t count = MIN(stack->frames.count, MAX_FRAMES);

    for (size_t i = 0; i < count; i++) {
        for (const InlinedCall *call = stack->frames.items[i].inlined; call; call = call->outer)
            if (ARRAY_PUSH(&waits->frames, call->symbol) < 0)
                return -ENOMEM;
        if (ARRAY_PUSH(&waits->frames, stack->frames.items[i].symbol) < 0)
            return -ENOMEM;
    }
    if (count > 0 && (!stack->complete || count < stack->frames.count))
        return ARRAY_PUSH(&waits->frames, truncated);
    return 0;
}

int long_waits_end_thread(LongWaits *waits, Trace *trace, const TraceThread *thread) {
    _cleanup_(backtrace_clear) Backtrace stack = {0};
    const Symbol *truncated = symbol_pool_state(trace->symbols, STATE_TRUNCATED);
    if (!truncated)
        return -ENOMEM;

    for (const StackWaits *place = waits->by_stack; place; place = place->hh.next)
        ARRAY_FOREACH(entry, &place->longest) {
            size_t first = waits->frames.count;

            if (history_name_stack(trace, entry->stack, entry->from_ns, &stack) < 0 ||
                add_frames(waits, &stack, truncated) < 0 ||
                ARRAY_PUSH(&waits->list,
                           (LongWait){thread, *entry, first, waits->frames.count - first}) < 0)
                return -ENOMEM;
        }
    forget_thread(waits);
    return 0;
}

static int longest_first(const void *left, const void *right) {
    const LongWait *a = left, *b = right;

    return COMPARE(b->entry.length_ns, a->entry.length_ns)
               ?: COMPARE(a->entry.from_ns, b->entry.from_ns) ?: COMPARE(a->thread, b->thread);
}

void long_waits_finish(LongWaits *waits) {
    ARRAY_SORT(&waits->list, longest_first);
}
