#include "client/decode/trail/camtrail-decoder.h"

#include "client/decode/trail/camtrail-index.h"

#define MAX_UPTIME_NS (UINT64_C(1) << 58) /* Nine years. */
#define LONG_PAUSE_NS (3600 * NS_PER_S)

/* The records hold only the low half of a stack pointer. Any high half will do. */
#define SOME_STACK (UINT64_C(1) << 63)

typedef struct Record {
    uint32_t atom;
    uint32_t sp;
    uint64_t time_ns;
} Record;

typedef struct Decoder {
    CamtrailIndex index;
    uint64_t now_ns; /* 0 until the first sound record. */
    uint64_t sp;
    size_t damaged;
    bool in_gap;
    FlowWriter writer;
} Decoder;

static size_t count_records(Bytes file) {
    return file.size / sizeof(Record);
}

static Record record_at(Bytes file, size_t number) {
    Record record;

    memcpy(&record, file.data + number * sizeof(record), sizeof(record));
    return record;
}

static bool is_possible(Record record) {
    return record.atom >= CAMTRAIL_FIRST_ATOM && record.time_ns > 0 &&
           record.time_ns < MAX_UPTIME_NS;
}

static bool follows(uint64_t time_ns, uint64_t earlier_ns) {
    return time_ns >= earlier_ns && time_ns - earlier_ns < LONG_PAUSE_NS;
}

bool camtrail_is_plausible(Bytes file) {
    enum { PROBES = 64 };
    size_t count = count_records(file), probes = 0, sound = 0;

    if (count == 1)
        return is_possible(record_at(file, 0));

    for (size_t i = 0; i + 1 < count; i += count / PROBES + 1, probes++) {
        Record one = record_at(file, i), next = record_at(file, i + 1);

        sound += is_possible(one) && is_possible(next) && follows(next.time_ns, one.time_ns);
    }
    return sound > probes / 3;
}

/* One corrupt time in the future would reject all later records, so check it against the next. */
static bool is_sound(Bytes file, size_t number, uint64_t now_ns) {
    Record record = record_at(file, number);

    if (!is_possible(record) || record.time_ns < now_ns)
        return false;
    if (number + 1 == count_records(file))
        return true;

    Record next = record_at(file, number + 1);
    if (!is_possible(next) || next.time_ns < now_ns)
        return follows(record.time_ns, now_ns);
    return follows(next.time_ns, record.time_ns) ||
           (follows(record.time_ns, now_ns) && next.time_ns >= record.time_ns);
}

static void emit_gap(Decoder *decoder) {
    flow_emit(&decoder->writer, (FlowEvent){decoder->now_ns, .kind = FLOW_GAP,
                                            .cause = "records are damaged or out of order"});
}

static void skip_record(Decoder *decoder) {
    decoder->damaged++;
    if (!TAKE(decoder->in_gap, true) && decoder->now_ns > 0)
        emit_gap(decoder);
}

static int take_record(Decoder *decoder, Record record) {
    const Symbol *symbol = camtrail_index_symbol(&decoder->index, record.atom);
    if (!symbol)
        return -ENOMEM;

    bool is_first = TAKE(decoder->now_ns, record.time_ns) == 0;
    if (TAKE(decoder->in_gap, false) && is_first)
        emit_gap(decoder);

    decoder->sp += (uint64_t)(int32_t)(record.sp - (uint32_t)decoder->sp);
    flow_emit(&decoder->writer, (FlowEvent){record.time_ns, .from = decoder->sp, .symbol = symbol,
                                            .kind = FLOW_ENTRY});
    return 0;
}

static int warn(Strings *warnings, const char *problem, size_t count) {
    return count > 0 ? strings_add(warnings, "%s: %zu", problem, count) : 0;
}

static int add_warnings(const Decoder *decoder, Bytes file, Strings *warnings) {
    return warn(warnings, "records that are damaged or out of order", decoder->damaged)
               ?: warn(warnings, "the file is cut short; bytes left of its last record",
                       file.size % sizeof(Record))
               ?: warn(warnings, "the .idx file is cut short or damaged; bytes skipped",
                       decoder->index.damaged_bytes)
               ?: warn(warnings, "functions without a name in the .idx file",
                       decoder->index.unknown_atoms);
}

static void decoder_clear(Decoder *decoder) {
    camtrail_index_clear(&decoder->index);
}

/* Damage becomes a gap, and one of the trace's warnings. */
static int decode_thread(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error) {
    _cleanup_(decoder_clear) Decoder decoder = {.sp = SOME_STACK, .writer = {sink, error}};
    Bytes file = thread_stream(thread, CAMTRAIL_RECORDS);

    if (camtrail_index_read(&decoder.index, thread_stream(thread, CAMTRAIL_INDEX), trace->symbols) <
        0)
        return error_oom(error);

    for (size_t i = 0; i < count_records(file) && decoder.writer.result >= 0; i++) {
        progress_update(&trace->progress, i * sizeof(Record));
        if (!is_sound(file, i, decoder.now_ns))
            skip_record(&decoder);
        else if (take_record(&decoder, record_at(file, i)) < 0)
            return error_oom(error);
    }

    flow_emit(&decoder.writer, (FlowEvent){decoder.now_ns, .kind = FLOW_END});
    int r = flow_flush(&decoder.writer);
    return r >= 0 && add_warnings(&decoder, file, &trace->warnings) < 0 ? error_oom(error) : r;
}

static bool describe(_unused_ const Trace *trace, Track *track) {
    track->time_quality = TIME_ENTRIES;
    track->by_stack_pointer = true;
    track->bytes = thread_stream(track->thread, CAMTRAIL_RECORDS).size;
    track->decode = decode_thread;
    return track->bytes > 0;
}

const DecoderType camtrail_decoder = {"camtrail", .describe = describe};
