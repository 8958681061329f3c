/* Folded stacks: a line for each distinct stack, "outer;inner NS", with its self time. */
#include <inttypes.h>

#include "client/export/export.h"
#include "client/report/by-symbol.h"
#include "client/timeline/timeline.h"
#include "common/hash.h"
#include "common/text.h"

/* Each line spells its whole stack out, so runaway recursion would take the square of its depth. */
enum { MAX_FRAMES = 1000 };

typedef struct Node Node;

typedef struct NodeKey {
    const Node *caller;
    const Symbol *symbol;
} NodeKey;

struct Node {
    NodeKey key;
    uint64_t self_ns;
    UT_hash_handle hh;
};

typedef struct Folded {
    SliceSink sink;
    Output *output;
    const Symbol *gap;
    const Symbol *elision;
    Node *stacks; /* A hash table. */
    ARRAY(Node *) open;
    uint64_t counted_until_ns;
    Strings names; /* By symbol, as they are written. */
} Folded;

static Node *find_stack(Folded *folded, const Node *caller, const Symbol *symbol) {
    NodeKey key = {caller, symbol};

    return HASH_GET_OR_NEW(folded->stacks, key, &key);
}

/* The open stack with `symbol` on top. */
static Node *find_callee(Folded *folded, const Symbol *symbol) {
    size_t depth = folded->open.count;

    if (depth <= MAX_FRAMES)
        return find_stack(folded, depth > 0 ? folded->open.items[depth - 1] : NULL, symbol);

    const Node *elided = find_stack(folded, folded->open.items[MAX_FRAMES - 1], folded->elision);
    return elided ? find_stack(folded, elided, symbol) : NULL;
}

static int add_slice(Folded *folded, const SliceEvent *slice) {
    Node *top = folded->open.count > 0 ? folded->open.items[folded->open.count - 1] : NULL;

    if (top)
        top->self_ns += slice->time_ns - folded->counted_until_ns;
    folded->counted_until_ns = slice->time_ns;

    if (slice->kind == SLICE_BEGIN) {
        Node *callee = find_callee(folded, slice->symbol);

        return callee ? ARRAY_PUSH(&folded->open, callee) : -ENOMEM;
    }
    if (slice->kind == SLICE_END && top)
        folded->open.count--;

    /* As in the report, it counts towards the total of the function around it, but not its self. */
    if (slice->kind == SLICE_GAP && top) {
        Node *gap = find_callee(folded, folded->gap);
        if (!gap)
            return -ENOMEM;

        gap->self_ns += slice->until_ns - slice->time_ns;
        folded->counted_until_ns = slice->until_ns;
    }
    return 0;
}

static int write_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    for (size_t i = 0; i < count; i++)
        if (add_slice(CONTAINER_OF(sink, Folded, sink), &slices[i]) < 0)
            return error_oom(error);
    return 0;
}

/* The format has no way to quote its separator. */
static const char *name_of(Folded *folded, const Symbol *symbol) {
    char **name = BY_SYMBOL(&folded->names, symbol);
    if (!name)
        return NULL;

    if (!*name) {
        *name = text_to_printable(symbol->name);
        for (char *at = *name; at && (at = strchr(at, ';'));)
            *at = ':';
    }
    return *name;
}

static int put_line(Folded *folded, const Node *stack) {
    Buffer *buffer = &folded->output->buffer;
    const Symbol *frames[MAX_FRAMES + 2];
    size_t count = 0;
    char weight[24];

    for (const Node *frame = stack; frame; frame = frame->key.caller)
        frames[count++] = frame->key.symbol;
    while (count-- > 0) {
        const char *name = name_of(folded, frames[count]);

        if (!name || buffer_append(buffer, name, strlen(name)) < 0 ||
            ARRAY_PUSH(buffer, count > 0 ? ';' : ' ') < 0)
            return -ENOMEM;
    }
    snprintf(weight, sizeof(weight), "%" PRIu64 "\n", stack->self_ns);
    return buffer_append(buffer, weight, strlen(weight));
}

static int finish(SliceSink *sink, Error *error) {
    Folded *folded = CONTAINER_OF(sink, Folded, sink);
    int r = 0;

    for (const Node *stack = folded->stacks; stack && r >= 0; stack = stack->hh.next)
        if (stack->self_ns > 0)
            r = put_line(folded, stack) < 0 ? error_oom(error)
                                            : output_drain(folded->output, error);
    return r;
}

static int begin_track(_unused_ SliceSink *sink, _unused_ const Track *track,
                       _unused_ Error *error) {
    return 0;
}

static void folded_free(SliceSink *sink) {
    Folded *folded = CONTAINER_OF(sink, Folded, sink);

    HASH_FREE(folded->stacks);
    array_clear(&folded->open);
    strings_clear(&folded->names);
    free(folded);
}

/* Engines see the same time, and a flame graph adds up all that it is given. */
static int keep_one_engine(Trace *trace) {
    _cleanup_(array_clear) Tracks tracks = {0};
    const Track *best = NULL;
    bool several = false;

    if (timeline_list_tracks(trace, &tracks) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(track, &tracks) {
        several |= best && !streq(best->engine, track->engine);
        if (!best || track->time_quality < best->time_quality)
            best = track;
    }
    if (best && best->time_quality == TIME_NONE)
        return strings_add(&trace->warnings, "there is no clock, so the weights count events");
    if (!several)
        return 0;

    trace->options.engine = best->engine;
    return strings_add(&trace->warnings,
                       "these are the stacks of the %s engine alone; --engine chooses another",
                       best->engine);
}

int folded_exporter_new(Trace *trace, Output *output, SliceSink **ret) {
    const Symbol *gap = symbol_pool_state(trace->symbols, "[gap]");
    const Symbol *elision = symbol_pool_state(trace->symbols, "[frames left out]");
    Folded *folded = gap && elision && keep_one_engine(trace) >= 0 ? malloc(sizeof(*folded)) : NULL;
    if (!folded)
        return -ENOMEM;

    *folded = (Folded){{begin_track, write_slices, finish, folded_free}, output, gap, elision};
    *ret = &folded->sink;
    return 0;
}
