#include "client/export/stack-walk.h"

#include "client/report/profile.h"
#include "client/timeline/decoder.h"
#include "client/timeline/timeline.h"
#include "common/text.h"

int stack_walk_init(StackWalk *walk, SymbolPool *symbols) {
    walk->gap = symbol_pool_state(symbols, "[gap]");
    walk->elision = symbol_pool_state(symbols, "[frames left out]");
    return walk->gap && walk->elision ? 0 : -ENOMEM;
}

void stack_walk_clear(StackWalk *walk) {
    HASH_FREE(walk->table);
    array_clear(&walk->nodes);
    array_clear(&walk->open);
}

static StackState state_of(const StackWalk *walk, const Symbol *symbol) {
    if (symbol_is_off_cpu(symbol))
        return streq(symbol->name, STATE_BLOCKED) ? STACK_BLOCKED : STACK_PREEMPTED;
    if (symbol_is_unknown(symbol))
        return STACK_UNKNOWN;
    return symbol == walk->gap ? STACK_GAP : STACK_RUNNING;
}

static const StackNode *intern(StackWalk *walk, const StackNode *caller, const Symbol *symbol) {
    StackKey key = {caller, symbol};
    StackNode *node = HASH_GET(walk->table, key, &key);
    if (node)
        return node;

    bool is_full = walk->max_nodes > 0 && walk->nodes.count >= walk->max_nodes;
    if (is_full && caller && symbol->kind != SYMBOL_STATE)
        return caller;

    node = ARRAY_RESERVE(&walk->nodes, 1) < 0 ? NULL : HASH_NEW(walk->table, key, &key);
    if (!node)
        return NULL;

    walk->nodes.items[walk->nodes.count++] = node;
    node->id = (uint32_t)walk->nodes.count;
    node->state = state_of(walk, symbol);
    return node;
}

static const StackNode *open_stack(const StackWalk *walk) {
    return walk->open.count > 0 ? walk->open.items[walk->open.count - 1] : NULL;
}

/* The open stack with `symbol` on top. NULL without memory. */
static const StackNode *find_callee(StackWalk *walk, const Symbol *symbol) {
    if (walk->open.count <= walk->max_frames)
        return intern(walk, open_stack(walk), symbol);

    const StackNode *elided = intern(walk, walk->open.items[walk->max_frames - 1], walk->elision);
    return elided ? intern(walk, elided, symbol) : NULL;
}

/* The thread has had this stack, or with NULL none, from the latest event until `time_ns`. */
static int advance(StackWalk *walk, const StackNode *stack, uint64_t time_ns) {
    Stay stay = {stack, TAKE(walk->now_ns, time_ns), time_ns};

    stay.is_total = stay.from_ns < walk->total_until_ns;
    return stack && stay.to_ns > stay.from_ns ? walk->on_stay(walk, &stay) : 0;
}

static int add_slice(StackWalk *walk, const SliceEvent *slice) {
    const StackNode *top = open_stack(walk), *callee;

    if (advance(walk, top, slice->time_ns) < 0)
        return -ENOMEM;

    walk->total_until_ns = slice->kind == SLICE_TOTAL ? slice->until_ns : 0;
    switch (slice->kind) {
    case SLICE_BEGIN:
        callee = find_callee(walk, slice->symbol);
        return callee ? ARRAY_PUSH(&walk->open, callee) : -ENOMEM;
    case SLICE_END:
        walk->open.count -= top != NULL;
        return 0;
    case SLICE_GAP:
        callee = find_callee(walk, walk->gap);
        return callee ? advance(walk, callee, slice->until_ns) : -ENOMEM;
    case SLICE_SAMPLE:
        return top && walk->on_sample ? walk->on_sample(walk, top, slice) : 0;
    default:
        return 0;
    }
}

int stack_walk_add(StackWalk *walk, const SliceEvent *slices, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (add_slice(walk, &slices[i]) < 0)
            return -ENOMEM;
    return 0;
}

static size_t count_processes(const Trace *trace, const Tracks *tracks, const char *engine) {
    size_t count = 0;

    for (size_t i = 0; i < trace->processes.count; i++)
        count += ARRAY_FIND(track, tracks,
                            track->thread->process == i && streq(track->engine, engine)) != NULL;
    return count;
}

int keep_one_engine(Trace *trace, TimeQuality *ret_quality) {
    _cleanup_(array_clear) Tracks tracks = {0};
    const Track *best = NULL;
    size_t most_processes = 0;

    if (timeline_list_tracks(trace, &tracks) < 0)
        return -ENOMEM;

    for (const DecoderType *const *decoder = trace->decoders; *decoder; decoder++) {
        size_t processes = count_processes(trace, &tracks, (*decoder)->engine);

        ARRAY_FOREACH(track, &tracks)
            if (streq(track->engine, (*decoder)->engine) &&
                (!best || processes > most_processes ||
                 (processes == most_processes && track->time_quality < best->time_quality))) {
                best = track;
                most_processes = processes;
            }
    }
    *ret_quality = best ? best->time_quality : TIME_MEASURED;
    if (*ret_quality == TIME_NONE &&
        strings_add(&trace->warnings, "there is no clock, so the weights count events") < 0)
        return -ENOMEM;
    if (!best || !ARRAY_FIND(track, &tracks, !streq(track->engine, best->engine)))
        return 0;

    trace->options.engine = best->engine;
    return strings_add(&trace->warnings,
                       "these are the stacks of the %s engine alone; --engine chooses another",
                       best->engine);
}
