#include "client/timeline/stretch.h"

int stretch_writer_init(StretchWriter *writer, SliceSink *sink, size_t hold_limit, Error *error) {
    *writer = (StretchWriter){.room = MIN(BATCH_SLICES, hold_limit), .sink = sink, .error = error};
    return slice_store_init(&writer->held, hold_limit * sizeof(SliceEvent),
                            !sink->ignores_addresses) < 0
               ? error_oom(error)
               : 0;
}

void stretch_writer_clear(StretchWriter *writer) {
    ARRAY_FOREACH(outer, &writer->surveys)
        array_clear(outer);
    array_clear(&writer->surveys);
    array_clear(&writer->outer);
    slice_store_clear(&writer->held);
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

static SliceEvent outer_begin(const StretchWriter *writer, const OuterFrames *outer,
                              uint32_t depth) {
    const OuterFrame *frame = &outer->items[outer->count - 1 - depth];

    return (SliceEvent){
        .time_ns = writer->start_ns,
        .address = frame->address,
        .symbol = frame->symbol,
        .depth = depth,
        .kind = SLICE_BEGIN,
        .evidence = SEEN_INFERRED,
    };
}

static void deliver_outer(StretchWriter *writer, const OuterFrames *outer) {
    for (uint32_t depth = 0; depth < outer->count; depth++) {
        SliceEvent begin = outer_begin(writer, outer, depth);

        deliver(writer, &begin, 1);
    }
    writer->outer_delivered = outer->count;
}

static void deliver_inner(StretchWriter *writer, SliceEvent *slices, size_t count) {
    uint32_t outer = (uint32_t)(writer->drafting ? writer->outer.count : writer->outer_delivered);
    int32_t deepest = writer->deepest;

    for (size_t i = 0; i < count; i++) {
        deepest = MAX(deepest, (int32_t)slices[i].depth);
        slices[i].depth += outer;
    }
    writer->deepest = deepest;
    deliver(writer, slices, count);
}

/* The sink has had nothing of this stretch after all, and gets the rest in the second pass. */
static void forget_draft(StretchWriter *writer) {
    writer->drafting = false;
    writer->surveying = true;
    writer->delivered = writer->before_draft;
}

static void flush(StretchWriter *writer) {
    if (!writer->surveying) {
        SliceEvent batch[BATCH_SLICES];

        for (size_t count; (count = slice_store_read(&writer->held, batch, BATCH_SLICES));)
            deliver_inner(writer, batch, count);
        deliver_inner(writer, writer->slices, writer->count);
    }
    slice_store_empty(&writer->held);
    writer->count = 0;

    if (writer->drafting &&
        writer->deepest + (int64_t)writer->outer.count > writer->sink->drafting->max_depth) {
        writer->sink->drafting->discard(writer->sink);
        forget_draft(writer);
    }
}

static void begin_draft(StretchWriter *writer) {
    writer->drafting = true;
    writer->before_draft = writer->delivered;
    writer->deepest = 0;
    writer->result = writer->sink->drafting->begin(writer->sink, writer->start_ns, writer->error);
}

static void accept_draft(StretchWriter *writer) {
    size_t count = writer->outer.count;
    _cleanup_free_ SliceEvent *begins = calloc(count + 1, sizeof(SliceEvent));

    for (uint32_t depth = 0; begins && depth < count; depth++)
        begins[depth] = outer_begin(writer, &writer->outer, depth);

    int r = begins ? writer->sink->drafting->accept(writer->sink, begins, count, writer->error)
                   : error_oom(writer->error);
    if (r == -ENOBUFS) {
        forget_draft(writer);
        return;
    }
    writer->result = r;
    writer->delivered = writer->produced += count;
}

static void stop_holding(StretchWriter *writer) {
    writer->holding = false;
    writer->too_long = true;
    if (writer->second_pass && writer->surveys_used < writer->surveys.count)
        deliver_outer(writer, &writer->surveys.items[writer->surveys_used++]);
    else if (writer->sink->drafting && !writer->surveying && writer->result >= 0)
        begin_draft(writer);
    else
        writer->surveying = true;
}

void stretch_make_room(StretchWriter *writer) {
    if (writer->holding && slice_store_add(&writer->held, writer->slices, writer->count)) {
        writer->count = 0;
        return;
    }
    if (writer->holding)
        stop_holding(writer);
    flush(writer);
}

void stretch_begin(StretchWriter *writer, uint64_t time_ns) {
    flush(writer);
    writer->start_ns = time_ns;
    writer->holding = true;
}

void stretch_add_outer(StretchWriter *writer, const Symbol *symbol, uint64_t address) {
    if (ARRAY_PUSH(&writer->outer, (OuterFrame){symbol, address}) < 0)
        writer->result = error_oom(writer->error);
}

void stretch_end(StretchWriter *writer) {
    if (writer->holding)
        deliver_outer(writer, &writer->outer);
    flush(writer);

    if (writer->drafting && writer->result >= 0)
        accept_draft(writer);
    if (writer->too_long && !writer->second_pass) {
        if (ARRAY_RESERVE(&writer->surveys, 1) < 0)
            writer->result = error_oom(writer->error);
        else
            writer->surveys.items[writer->surveys.count++] = TAKE_STRUCT(writer->outer);
    }
    writer->outer.count = writer->outer_delivered = 0;
    writer->holding = writer->too_long = writer->drafting = false;
}

bool stretch_writer_finish_pass(StretchWriter *writer) {
    flush(writer);
    writer->produced = 0;
    writer->second_pass = true;
    return TAKE(writer->surveying, false) && writer->result >= 0;
}
