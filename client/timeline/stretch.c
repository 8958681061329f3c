#include "client/timeline/stretch.h"

#include <sys/mman.h>

/* Few enough to stay in the cache between being written and being read. */
enum { BATCH_SLICES = 512 };

#define HUGE_PAGE_BYTES (2 * MIB)

/* Makes the reserved memory writable. Until then, it does not count against RLIMIT_DATA. */
static bool make_writable(StretchWriter *writer, size_t count) {
    return mprotect(writer->slices, count * sizeof(SliceEvent), PROT_READ | PROT_WRITE) == 0;
}

int stretch_writer_init(StretchWriter *writer, SliceSink *sink, size_t hold_limit, Error *error) {
    size_t size = hold_limit * sizeof(SliceEvent);
    char *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return error_oom(error);

    /* For a long stretch, faulting in small pages would cost more than decoding it. */
    if (size > HUGE_PAGE_BYTES)
        madvise(memory + HUGE_PAGE_BYTES, size - HUGE_PAGE_BYTES, MADV_HUGEPAGE);

    *writer = (StretchWriter){
        .slices = (SliceEvent *)memory,
        .room = MIN(BATCH_SLICES, hold_limit),
        .hold_limit = hold_limit,
        .sink = sink,
        .error = error,
    };
    return make_writable(writer, writer->room) ? 0 : error_oom(error);
}

void stretch_writer_clear(StretchWriter *writer) {
    ARRAY_FOREACH(outer, &writer->surveys)
        array_clear(outer);
    array_clear(&writer->surveys);
    array_clear(&writer->outer);
    if (writer->slices)
        munmap(writer->slices, writer->hold_limit * sizeof(SliceEvent));
}

/* Passes slices on, less those that the sink had before the survey began. */
static void deliver(StretchWriter *writer, const SliceEvent *slices, size_t count) {
    if (writer->surveying || writer->result < 0)
        return;

    writer->produced += count;
    if (writer->produced <= writer->delivered)
        return;

    size_t fresh = writer->produced - writer->delivered;
    writer->delivered = writer->produced;
    writer->result =
        writer->sink->write(writer->sink, slices + count - fresh, fresh, writer->error);
}

static void deliver_outer(StretchWriter *writer, const OuterFrames *outer) {
    for (uint32_t depth = 0; depth < outer->count; depth++) {
        const OuterFrame *frame = &outer->items[outer->count - 1 - depth];
        SliceEvent begin = {
            .time_ns = writer->start_ns,
            .address = frame->address,
            .symbol = frame->symbol,
            .depth = depth,
            .kind = SLICE_BEGIN,
            .evidence = SEEN_INFERRED,
        };

        deliver(writer, &begin, 1);
    }
    writer->outer_delivered = outer->count;
}

static void flush(StretchWriter *writer) {
    for (size_t done = 0; done < writer->count && !writer->surveying; done += BATCH_SLICES) {
        SliceEvent *batch = writer->slices + done;
        size_t count = MIN(BATCH_SLICES, writer->count - done);

        for (size_t i = 0; i < count; i++)
            batch[i].depth += (uint32_t)writer->outer_delivered;
        deliver(writer, batch, count);
    }
    writer->count = 0;
    writer->room = MIN(BATCH_SLICES, writer->hold_limit);
}

static void stop_holding(StretchWriter *writer) {
    writer->holding = false;
    writer->too_long = true;
    if (!writer->surveying && writer->surveys_used < writer->surveys.count)
        deliver_outer(writer, &writer->surveys.items[writer->surveys_used++]);
    else
        writer->surveying = true;
}

void stretch_make_room(StretchWriter *writer) {
    if (writer->holding)
        stop_holding(writer);
    flush(writer);
}

void stretch_begin(StretchWriter *writer, uint64_t time_ns) {
    flush(writer);
    writer->start_ns = time_ns;
    writer->holding = true;

    /* A lack of memory costs only a second pass. Both passes must hold the same. */
    if (writer->capacity == 0)
        writer->capacity =
            make_writable(writer, writer->hold_limit) ? writer->hold_limit : writer->room;
    writer->room = writer->capacity;
}

void stretch_add_outer(StretchWriter *writer, const Symbol *symbol, uint64_t address) {
    if (ARRAY_PUSH(&writer->outer, (OuterFrame){symbol, address}) < 0)
        writer->result = error_oom(writer->error);
}

void stretch_end(StretchWriter *writer) {
    if (writer->holding)
        deliver_outer(writer, &writer->outer);
    flush(writer);

    if (writer->too_long && writer->surveying) {
        if (ARRAY_RESERVE(&writer->surveys, 1) < 0)
            writer->result = error_oom(writer->error);
        else
            writer->surveys.items[writer->surveys.count++] = TAKE_STRUCT(writer->outer);
    }
    writer->outer.count = writer->outer_delivered = 0;
    writer->holding = writer->too_long = false;
}

bool stretch_writer_finish_pass(StretchWriter *writer) {
    flush(writer);
    writer->produced = 0;
    writer->surveys_used = 0;
    return TAKE(writer->surveying, false) && writer->result >= 0;
}
