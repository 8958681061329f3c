#include "client/export/perfetto-stream.h"

#include "common/text.h"

static uint8_t *put_clock(uint8_t *at, unsigned id, uint64_t time_ns) {
    uint8_t *clock = pb_begin(at, SNAPSHOT_CLOCK);

    at = pb_number(pb_number(clock, CLOCK_FIELD_ID, id), CLOCK_FIELD_TIMESTAMP, time_ns);
    if (id == CLOCK_ID_OF_SEQUENCE)
        at = pb_number(at, CLOCK_FIELD_IS_INCREMENTAL, true);
    return pb_end(at, clock);
}

/* Every sequence gives the same moment, since Perfetto distrusts a clock that seems to go back. */
static uint8_t *put_clock_snapshot(uint8_t *at, const ClockReading *reading) {
    uint8_t *snapshot = pb_begin(at, PACKET_CLOCK_SNAPSHOT);

    at = put_clock(snapshot, CLOCK_ID_MONOTONIC_RAW, 0);
    at = put_clock(at, CLOCK_ID_OF_SEQUENCE, 0);
    if (reading->realtime_ns > 0 && reading->realtime_ns >= reading->ns)
        at = put_clock(at, CLOCK_ID_REALTIME, reading->realtime_ns - reading->ns);
    return pb_end(pb_number(at, SNAPSHOT_PRIMARY_CLOCK, CLOCK_ID_MONOTONIC_RAW), snapshot);
}

static uint8_t *put_defaults(uint8_t *at, uint64_t track_uuid) {
    uint8_t *defaults = pb_begin(at, PACKET_DEFAULTS);
    uint8_t *event = pb_begin(defaults, DEFAULTS_TRACK_EVENT);

    at = pb_end(pb_number(event, EVENT_DEFAULTS_TRACK_UUID, track_uuid), event);
    return pb_end(pb_number(at, DEFAULTS_CLOCK_ID, CLOCK_ID_OF_SEQUENCE), defaults);
}

int stream_start_sequence(PerfettoStream *stream, TimeQuality quality) {
    uint8_t *at = reserve(stream, 0);
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    at = pb_number(packet, PACKET_SEQUENCE_ID, stream->sequence);
    at = pb_number(at, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    at = put_defaults(at, sequence_uuid(stream->sequence));
    at = put_clock_snapshot(at, &stream->trace->manifest.frozen_at);

    uint8_t *interned = pb_begin(at, PACKET_INTERNED_DATA);
    at = put_interned(interned, INTERNED_CATEGORY, CATEGORY_TIME_QUALITY,
                      time_quality_name(quality));
    at = put_interned(at, INTERNED_CATEGORY, CATEGORY_INFERRED, "inferred");
    at = put_interned(at, INTERNED_CATEGORY, CATEGORY_GAP, "gap");
    at = put_interned(at, INTERNED_CATEGORY, CATEGORY_TRIGGER, "trigger");
    if (quality == TIME_SAMPLED && trace_has_history(stream->trace))
        at = put_interned(at, INTERNED_CATEGORY, CATEGORY_TOTAL, "total");
    return written(stream, pb_end(pb_end(at, interned), packet));
}

/* The viewer shows a label beside the process's name, where nobody can miss it. */
int stream_describe_process(PerfettoStream *stream, pid_t pid, const char *name,
                            TimeQuality quality) {
    _cleanup_free_ char *valid = text_to_utf8(name ?: "");
    uint8_t *at = valid ? reserve(stream, strlen(valid)) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *descriptor = pb_begin(packet, PACKET_TRACK_DESCRIPTOR);
    uint8_t *process =
        pb_begin(pb_number(descriptor, TRACK_UUID, process_uuid(pid)), TRACK_PROCESS);
    at = pb_string(pb_number(process, PROCESS_PID, (uint64_t)pid), PROCESS_NAME, valid);
    if (quality != TIME_MEASURED)
        at = pb_string(at, PROCESS_LABEL, time_quality_name(quality));
    return written(stream, pb_end(pb_end(pb_end(at, process), descriptor), packet));
}

int stream_start_process_track(PerfettoStream *stream, pid_t pid, const char *name) {
    uint8_t *at = reserve(stream, 0);
    if (!at)
        return -ENOMEM;

    stream_next_sequence(stream);
    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *descriptor = pb_begin(packet, PACKET_TRACK_DESCRIPTOR);
    at = pb_number(descriptor, TRACK_UUID, sequence_uuid(stream->sequence));
    at = pb_string(pb_number(at, TRACK_PARENT, process_uuid(pid)), TRACK_NAME, name);
    written(stream, pb_end(pb_end(at, descriptor), packet));
    return stream_start_sequence(stream, TIME_MEASURED);
}
