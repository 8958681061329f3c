/*
 * The packets of Perfetto's format. Each track is a packet sequence of its own, with a default
 * track and a clock that counts from the previous packet. The put_ functions are as protobuf.h's.
 */
#pragma once

#include "client/export/output.h"
#include "client/export/perfetto-fields.h"
#include "client/export/protobuf.h"
#include "client/timeline/slice.h"

typedef enum Category {
    CATEGORY_TIME_QUALITY = 1,
    CATEGORY_INFERRED,
    CATEGORY_GAP,
    CATEGORY_TRIGGER,
    CATEGORY_TOTAL,
} Category;

typedef struct PerfettoStream {
    Trace *trace;
    Output *output;
    uint32_t sequence; /* The current one, from 1. */
    uint64_t time_ns;  /* Of its latest packet. */
} PerfettoStream;

/* Moves on to a new sequence, whose track is to be described next. */
static inline void stream_next_sequence(PerfettoStream *stream) {
    stream->sequence++;
    stream->time_ns = 0;
}

/* All return 0 or -ENOMEM. The first gives the sequence its clock, its track and its categories. */
int stream_start_sequence(PerfettoStream *stream, TimeQuality quality);
int stream_describe_process(PerfettoStream *stream, pid_t pid, const char *name,
                            TimeQuality quality);

/* Starts a sequence for a track that belongs to a process, and to none of its threads. */
int stream_start_process_track(PerfettoStream *stream, pid_t pid, const char *name);

/* Where to write a few packets and so much of other people's text, or NULL without memory. */
static inline uint8_t *reserve(PerfettoStream *stream, size_t text_bytes) {
    enum { PACKETS_ROOM = 512 };

    return pb_reserve(&stream->output->buffer, PACKETS_ROOM + text_bytes);
}

static inline int written(PerfettoStream *stream, const uint8_t *end) {
    return pb_written(&stream->output->buffer, end);
}

/* Processes take the odd ones and sequences the even. */
static inline uint64_t process_uuid(pid_t pid) {
    return (uint64_t)pid << 1 | 1;
}

static inline uint64_t sequence_uuid(uint32_t sequence) {
    return (uint64_t)sequence << 1;
}

static inline uint8_t *put_interned(uint8_t *at, unsigned field, uint64_t iid, const char *text) {
    uint8_t *entry = pb_begin(at, field);

    return pb_end(pb_string(pb_number(entry, INTERNED_IID, iid), INTERNED_TEXT, text), entry);
}

static inline uint8_t *put_timestamp(uint8_t *at, PerfettoStream *stream, uint64_t time_ns) {
    return pb_number(at, PACKET_TIMESTAMP, time_ns - TAKE(stream->time_ns, time_ns));
}

static inline uint8_t *put_sequence(uint8_t *at, const PerfettoStream *stream) {
    at = pb_number(at, PACKET_SEQUENCE_ID, stream->sequence);
    return pb_number(at, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
}

/* What every packet of a sequence starts with. */
static inline uint8_t *put_header(uint8_t *at, PerfettoStream *stream, uint64_t time_ns) {
    return put_sequence(put_timestamp(at, stream, time_ns), stream);
}

static inline uint8_t *put_annotation(uint8_t *at, const char *name, const char *value) {
    uint8_t *annotation = pb_begin(at, EVENT_ANNOTATION);

    at = pb_string(annotation, ANNOTATION_NAME, name);
    return pb_end(pb_string(at, ANNOTATION_STRING, value), annotation);
}
