/*
 * A pprof profile: each thread's CPU time and wait time, by stack. A wait's state is a label and
 * not a frame, so that the function which waited has the time as its own.
 */
#include "client/export/export.h"
#include "client/export/pprof-writer.h"
#include "client/export/processes.h"
#include "client/export/stack-walk.h"
#include "client/report/by-symbol.h"
#include "client/trace/runtime-frames.h"
#include "common/text.h"

enum { MAX_FRAMES = 1000 };

typedef struct Tally Tally;

typedef struct TallyKey {
    const TraceThread *thread;
    const StackNode *stack;
    uint64_t line; /* That of a sample in the innermost frame, or 0. */
} TallyKey;

/* What becomes one of the profile's samples. */
struct Tally {
    TallyKey key;
    uint64_t time_ns;

    /* For line 0: the part of the time that the stack's next sample will take to its own line. */
    uint64_t unplaced_ns;
    Tally *latest_placed;
    UT_hash_handle hh;
};

typedef struct PlaceKey {
    const Symbol *symbol;
    uint64_t line;
} PlaceKey;

typedef struct Place {
    PlaceKey key;
    uint64_t location;
    UT_hash_handle hh;
} Place;

/* The profile's numbers for a symbol, which are 0 until known. */
typedef struct Function {
    uint64_t id;
    uint64_t mapping;
} Function;

typedef struct Pprof {
    SliceSink sink;
    Trace *trace;
    Output *output;
    StackWalk walk;
    PprofWriter writer;
    TimeQuality quality;
    const TraceThread *thread; /* The current track's. */
    TimeWindow span;
    Tally *tallies; /* Both are hash tables. */
    Place *places;
    ARRAY(Function) functions;      /* By symbol. */
    ARRAY(const Region *) mappings; /* One for each binary. The first has number 1. */
} Pprof;

static Tally *find_tally(Pprof *pprof, const StackNode *stack, uint32_t line) {
    TallyKey key = {pprof->thread, stack, line};

    return HASH_GET_OR_NEW(pprof->tallies, key, &key);
}

static int add_stay(StackWalk *walk, const Stay *stay) {
    Pprof *pprof = CONTAINER_OF(walk, Pprof, walk);

    pprof->span.from_ns = MIN(pprof->span.from_ns, stay->from_ns);
    pprof->span.to_ns = MAX(pprof->span.to_ns, stay->to_ns);
    if (stay->stack->state == STACK_UNKNOWN || stack_is_bare_gap(stay->stack))
        return 0;

    Tally *tally = find_tally(pprof, stay->stack, 0);
    if (!tally)
        return -ENOMEM;

    tally->time_ns += stay->to_ns - stay->from_ns;
    tally->unplaced_ns += stay->is_total ? 0 : stay->to_ns - stay->from_ns;
    return 0;
}

static void place_time(Tally *unplaced) {
    unplaced->latest_placed->time_ns += unplaced->unplaced_ns;
    unplaced->time_ns -= TAKE(unplaced->unplaced_ns, 0);
}

/* A function has one file in pprof, so a line in another, as of a macro, is of no use. */
static int add_sample(StackWalk *walk, const StackNode *stack, const SliceEvent *sample) {
    Pprof *pprof = CONTAINER_OF(walk, Pprof, walk);
    AddressSpace *space = pprof->thread->space;
    const char *file = symbol_source(stack->key.symbol).file;

    if (!space || !file || !sample->address)
        return 0;

    SourceLine source = process_frame_line(thread_process(pprof->trace, pprof->thread),
                                           sample->address, sample->time_ns);
    if (!source.file || source.line == 0 || !streq(source.file, file))
        return 0;

    Tally *unplaced = find_tally(pprof, stack, 0);
    if (!unplaced || !(unplaced->latest_placed = find_tally(pprof, stack, source.line)))
        return -ENOMEM;

    place_time(unplaced);
    return 0;
}

static int find_mapping(Pprof *pprof, const SliceEvent *begin) {
    Function *function = BY_SYMBOL(&pprof->functions, begin->symbol);
    if (!function)
        return -ENOMEM;
    if (function->mapping || !begin->symbol->image || !pprof->thread->space)
        return 0;

    const Region *region = address_space_find(pprof->thread->space, begin->address, begin->time_ns);
    if (!region || !region->path || region->probed || !streq(region->path, begin->symbol->image))
        return 0;

    const Region **known =
        ARRAY_FIND(each, &pprof->mappings,
                   (*each)->image == region->image && streq((*each)->path, region->path));
    function->mapping =
        1 + (known ? (size_t)(known - pprof->mappings.items) : pprof->mappings.count);
    return known ? 0 : ARRAY_PUSH(&pprof->mappings, region);
}

static int write_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    Pprof *pprof = CONTAINER_OF(sink, Pprof, sink);

    for (size_t i = 0; i < count; i++)
        if (slices[i].kind == SLICE_BEGIN && find_mapping(pprof, &slices[i]) < 0)
            return error_oom(error);
    return stack_walk_add(&pprof->walk, slices, count) < 0 ? error_oom(error) : 0;
}

static int begin_track(SliceSink *sink, const Track *track, _unused_ Error *error) {
    CONTAINER_OF(sink, Pprof, sink)->thread = track->thread;
    return 0;
}

static void put_header(Pprof *pprof) {
    const Trace *trace = pprof->trace;
    const ClockReading *end = &trace->manifest.frozen_at;
    uint32_t frequency = pprof->quality == TIME_SAMPLED ? trace->manifest.sample.frequency : 0;
    PprofHeader header = {pprof->quality != TIME_NONE, frequency ? NS_PER_S / frequency : 1};

    if (header.has_clock && pprof->span.to_ns > 0) {
        header.duration_ns = pprof->span.to_ns - pprof->span.from_ns;
        header.realtime_ns =
            end->realtime_ns ? end->realtime_ns - end->ns + pprof->span.from_ns : 0;
    }
    pprof_put_header(&pprof->writer, &header);
    if (trace->manifest.reason && *trace->manifest.reason)
        pprof_put_comment(&pprof->writer, trace->manifest.reason);
}

/* Readers take the first mapping for the program, so libraries and the vDSO come after. */
static void put_mappings(Pprof *pprof) {
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < pprof->mappings.count; i++) {
            const Region *region = pprof->mappings.items[i];
            bool is_program = region->path[0] == '/' && region->path[1] != '/' &&
                              !strstr(path_basename(region->path), ".so");

            if (is_program == (pass == 0))
                pprof_put_mapping(&pprof->writer, i + 1, region);
        }
}

/* With line 0, it is at the function's first line. 0 without memory. */
static uint64_t location_of(Pprof *pprof, const Symbol *symbol, uint64_t line) {
    PlaceKey key = {symbol, line};
    Place *place = HASH_GET_OR_NEW(pprof->places, key, &key);
    Function *function = BY_SYMBOL(&pprof->functions, symbol);

    if (!place || !function)
        return 0;
    if (place->location)
        return place->location;

    SourceLine source = symbol_source(symbol);
    function->id = function->id ?: pprof_put_function(&pprof->writer, symbol->name, source);
    place->location = pprof_put_location(&pprof->writer, function->mapping, function->id,
                                         (uint32_t)line ?: source.line);
    return place->location;
}

static int put_tally(Pprof *pprof, const Tally *tally, const PprofThread *thread) {
    _cleanup_(array_clear) PprofLocations locations = {0};
    const StackNode *frame = tally->key.stack;
    PprofState state = frame->state == STACK_BLOCKED     ? PPROF_BLOCKED
                       : frame->state == STACK_PREEMPTED ? PPROF_PREEMPTED
                                                         : PPROF_RUNNING;

    if (stack_is_off_cpu(frame) && frame->key.caller)
        frame = frame->key.caller;
    for (uint64_t line = tally->key.line; frame; frame = frame->key.caller) {
        uint64_t location = location_of(pprof, frame->key.symbol, TAKE(line, 0));

        if (!location || ARRAY_PUSH(&locations, location) < 0)
            return -ENOMEM;
    }
    pprof_put_sample(&pprof->writer, thread, state, &locations, tally->time_ns);
    return 0;
}

static PprofThread put_thread(Pprof *pprof, const TraceThread *thread) {
    PprofThread labels = {thread->pid, thread->info->tid};

    labels.process_name = pprof_put_string(&pprof->writer, process_name_of(pprof->trace, thread));
    labels.thread_name = pprof_put_string(&pprof->writer, thread->info->name);
    return labels;
}

static int finish(SliceSink *sink, Error *error) {
    Pprof *pprof = CONTAINER_OF(sink, Pprof, sink);
    const TraceThread *thread = NULL;
    PprofThread labels = {0};
    int r = 0;

    for (Tally *tally = pprof->tallies; tally; tally = tally->hh.next)
        if (tally->latest_placed)
            place_time(tally);

    put_header(pprof);
    put_mappings(pprof);
    for (const Tally *tally = pprof->tallies; tally && r >= 0; tally = tally->hh.next) {
        if (TAKE(thread, tally->key.thread) != tally->key.thread)
            labels = put_thread(pprof, thread);
        if (tally->time_ns > 0 && put_tally(pprof, tally, &labels) < 0)
            return error_oom(error);
        r = output_drain(pprof->output, error);
    }
    return pprof->writer.out_of_memory ? error_oom(error) : r;
}

static void pprof_free(SliceSink *sink) {
    Pprof *pprof = CONTAINER_OF(sink, Pprof, sink);

    HASH_FREE(pprof->tallies);
    HASH_FREE(pprof->places);
    array_clear(&pprof->functions);
    array_clear(&pprof->mappings);
    stack_walk_clear(&pprof->walk);
    free(pprof);
}

int pprof_exporter_new(Trace *trace, Output *output, SliceSink **ret) {
    _cleanup_free_ Pprof *pprof = malloc(sizeof(*pprof));
    if (!pprof)
        return -ENOMEM;

    *pprof = (Pprof){{begin_track, write_slices, finish, pprof_free},
                     trace,
                     output,
                     {add_stay, add_sample, MAX_FRAMES},
                     {&output->buffer},
                     .span = {UINT64_MAX, 0}};
    if (stack_walk_init(&pprof->walk, trace->symbols) < 0 ||
        keep_one_engine(trace, &pprof->quality) < 0)
        return -ENOMEM;
    if (trace->off_cpu_unknown &&
        strings_add(&trace->warnings,
                    "the trace has no context switches, so its waits count as CPU time") < 0)
        return -ENOMEM;

    *ret = &TAKE_PTR(pprof)->sink;
    return 0;
}
