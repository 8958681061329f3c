/* Folded stacks: a line for each distinct stack, "outer;inner NS", with its self time. */
#include <inttypes.h>

#include "client/export/export.h"
#include "client/export/stack-walk.h"
#include "client/report/by-symbol.h"
#include "common/text.h"

/* Each line spells its whole stack out, so runaway recursion would take the square of its depth. */
enum { MAX_FRAMES = 1000 };

typedef struct LineKey {
    const Symbol *program; /* Only if the trace has several processes. */
    const StackNode *stack;
} LineKey;

typedef struct Line {
    LineKey key;
    uint64_t self_ns;
    UT_hash_handle hh;
} Line;

typedef struct Folded {
    SliceSink sink;
    Trace *trace;
    Output *output;
    StackWalk walk;
    const Symbol *program; /* Of the current track. */
    Line *lines;           /* A hash table. */
    Strings names;         /* By symbol, as they are written. */
} Folded;

static int add_stay(StackWalk *walk, const Stay *stay) {
    Folded *folded = CONTAINER_OF(walk, Folded, walk);
    LineKey key = {folded->program, stay->stack};

    if (stack_is_bare_gap(stay->stack))
        return 0;

    Line *line = HASH_GET_OR_NEW(folded->lines, key, &key);
    if (!line)
        return -ENOMEM;

    line->self_ns += stay->to_ns - stay->from_ns;
    return 0;
}

static int write_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    Folded *folded = CONTAINER_OF(sink, Folded, sink);

    return stack_walk_add(&folded->walk, slices, count) < 0 ? error_oom(error) : 0;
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

static int put_line(Folded *folded, const Line *line) {
    Buffer *buffer = &folded->output->buffer;
    const Symbol *frames[MAX_FRAMES + 3]; /* With the program, the elision and the innermost. */
    size_t count = 0;
    char weight[24];

    for (const StackNode *frame = line->key.stack; frame; frame = frame->key.caller)
        frames[count++] = frame->key.symbol;
    if (line->key.program)
        frames[count++] = line->key.program;
    while (count-- > 0) {
        const char *name = name_of(folded, frames[count]);

        if (!name || buffer_append(buffer, name, strlen(name)) < 0 ||
            ARRAY_PUSH(buffer, count > 0 ? ';' : ' ') < 0)
            return -ENOMEM;
    }
    snprintf(weight, sizeof(weight), "%" PRIu64 "\n", line->self_ns);
    return buffer_append(buffer, weight, strlen(weight));
}

/* Callers come before their callees. */
static int compare_lines(const Line *a, const Line *b) {
    return COMPARE(a->key.stack->id, b->key.stack->id);
}

static int finish(SliceSink *sink, Error *error) {
    Folded *folded = CONTAINER_OF(sink, Folded, sink);
    int r = 0;

    HASH_SORT(folded->lines, compare_lines);
    for (const Line *line = folded->lines; line && r >= 0; line = line->hh.next)
        r = put_line(folded, line) < 0 ? error_oom(error) : output_drain(folded->output, error);
    return r;
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    Folded *folded = CONTAINER_OF(sink, Folded, sink);
    Trace *trace = folded->trace;

    if (trace->processes.count == 1)
        return 0;

    const char *name = thread_manifest(trace, track->thread)->process.name;
    folded->program = symbol_pool_intern(trace->symbols, SYMBOL_FUNCTION, name ?: "process");
    return folded->program ? 0 : error_oom(error);
}

static void folded_free(SliceSink *sink) {
    Folded *folded = CONTAINER_OF(sink, Folded, sink);

    HASH_FREE(folded->lines);
    stack_walk_clear(&folded->walk);
    strings_clear(&folded->names);
    free(folded);
}

int folded_exporter_new(Trace *trace, Output *output, SliceSink **ret) {
    _cleanup_free_ Folded *folded = malloc(sizeof(*folded));
    TimeQuality quality;

    if (!folded)
        return -ENOMEM;

    *folded = (Folded){{begin_track, write_slices, finish, folded_free},
                       trace,
                       output,
                       {add_stay, .max_frames = MAX_FRAMES}};
    if (stack_walk_init(&folded->walk, trace->symbols) < 0 || keep_one_engine(trace, &quality) < 0)
        return -ENOMEM;

    *ret = &TAKE_PTR(folded)->sink;
    return 0;
}
