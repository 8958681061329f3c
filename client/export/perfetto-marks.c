#include "client/export/perfetto-marks.h"

#include <inttypes.h>

#include "client/export/wake-ups.h"
#include "common/text.h"

static int write_end(PerfettoStream *stream, uint64_t time_ns) {
    uint8_t *at = reserve(stream, 0);
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event = pb_begin(put_header(packet, stream, time_ns), PACKET_TRACK_EVENT);
    at = pb_number(event, EVENT_TYPE, EVENT_TYPE_END);
    return written(stream, pb_end(pb_end(at, event), packet));
}

static uint8_t *put_hit_details(uint8_t *at, const ManifestTrigger *hit) {
    enum { MOST_ARGUMENTS = 6 };
    char name[32], value[32];

    snprintf(value, sizeof(value), "%d", hit->tid);
    if (hit->tid)
        at = put_annotation(at, "thread", value);
    for (size_t i = 0; i < MIN(hit->arguments.count, MOST_ARGUMENTS); i++) {
        snprintf(name, sizeof(name), "argument %zu", i + 1);
        snprintf(value, sizeof(value), "0x%" PRIx64, hit->arguments.items[i]);
        at = put_annotation(at, name, value);
    }
    return at;
}

/* A slow call is a slice, which can begin before the rings do. Any other hit is an instant. */
static int write_trigger(PerfettoStream *stream) {
    const Manifest *manifest = &stream->trace->manifest;
    const ManifestTrigger *hit = &manifest->trigger;
    bool lasts = hit->start_ns > 0 && hit->start_ns < hit->time_ns;
    _cleanup_free_ char *name = text_to_utf8(manifest->reason ?: "trigger");
    uint8_t *at = name && stream_start_process_track(stream, manifest->process.pid, "trigger") >= 0
                      ? reserve(stream, strlen(name))
                      : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event = pb_begin(put_header(packet, stream, lasts ? hit->start_ns : hit->time_ns),
                              PACKET_TRACK_EVENT);
    at = pb_number(event, EVENT_TYPE, lasts ? EVENT_TYPE_BEGIN : EVENT_TYPE_INSTANT);
    at = pb_string(pb_number(at, EVENT_CATEGORY_IID, CATEGORY_TRIGGER), EVENT_NAME, name);
    written(stream, pb_end(pb_end(put_hit_details(at, hit), event), packet));
    return lasts ? write_end(stream, hit->time_ns) : 0;
}

/* An instant on a thread's track. It names its clock, as these come in no order of time. */
static int write_arrow_end(PerfettoStream *stream, uint32_t sequence, uint64_t time_ns, uint64_t id,
                           bool is_head) {
    uint8_t *at = reserve(stream, 0);
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    at = pb_number(pb_number(packet, PACKET_TIMESTAMP, time_ns), PACKET_CLOCK_ID,
                   CLOCK_ID_MONOTONIC_RAW);

    uint8_t *event = pb_begin(put_sequence(at, stream), PACKET_TRACK_EVENT);
    at = pb_number(event, EVENT_TYPE, EVENT_TYPE_INSTANT);
    at = pb_number(at, EVENT_TRACK_UUID, sequence_uuid(sequence));
    at = pb_string(pb_string(at, EVENT_CATEGORY, "wakeup"), EVENT_NAME,
                   is_head ? "[woken]" : "[wakes]");
    at = pb_fixed64(at, is_head ? EVENT_TERMINATING_FLOW_ID : EVENT_FLOW_ID, id);
    return written(stream, pb_end(pb_end(at, event), packet));
}

static int write_arrows(PerfettoStream *stream, const uint32_t *sequences, Error *error) {
    _cleanup_(array_clear) WakeUps wake_ups = {0};
    int r = wake_ups_list(stream->trace, &wake_ups) < 0 ? error_oom(error) : 0;

    for (size_t i = 0; r >= 0 && i < wake_ups.count; i++) {
        const WakeUp *wake_up = &wake_ups.items[i];

        if (!sequences[wake_up->waker] || !sequences[wake_up->woken])
            continue;
        if (write_arrow_end(stream, sequences[wake_up->waker], wake_up->woken_ns - 1, i + 1,
                            false) < 0 ||
            write_arrow_end(stream, sequences[wake_up->woken], wake_up->running_ns - 1, i + 1,
                            true) < 0)
            return error_oom(error);
        r = output_drain(stream->output, error);
    }
    return r;
}

static int write_title(PerfettoStream *stream, const ProcessTitle *title) {
    uint64_t from_ns =
        MAX(MAX(title->window.from_ns, stream->trace->window.from_ns), stream->time_ns);
    uint64_t to_ns = MIN(title->window.to_ns, stream->trace->window.to_ns);
    if (from_ns > to_ns)
        return 0;

    _cleanup_free_ char *text = text_to_utf8(title->text);
    uint8_t *at = text ? reserve(stream, strlen(text)) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event = pb_begin(put_header(packet, stream, from_ns), PACKET_TRACK_EVENT);
    at = pb_string(pb_number(event, EVENT_TYPE, EVENT_TYPE_BEGIN), EVENT_CATEGORY, "title");
    written(stream, pb_end(pb_end(pb_string(at, EVENT_NAME, text), event), packet));
    return write_end(stream, to_ns);
}

/* A lone process whose title never changed has only its command line, which is worth no track. */
static int write_titles(PerfettoStream *stream, const uint32_t *sequences, size_t index) {
    const Trace *trace = stream->trace;
    const TraceProcess *process = &trace->processes.items[index];

    if (process->titles.count < (trace->processes.count > 1 ? 1 : 2) ||
        !ARRAY_FIND(thread, &trace->threads,
                    thread->process == index && sequences[thread - trace->threads.items]))
        return 0;
    if (stream_start_process_track(stream, process->manifest->process.pid, "title") < 0)
        return -ENOMEM;

    ARRAY_FOREACH(title, &process->titles)
        if (write_title(stream, title) < 0)
            return -ENOMEM;
    return 0;
}

int perfetto_write_marks(PerfettoStream *stream, const uint32_t *sequences, Error *error) {
    int r = write_arrows(stream, sequences, error);

    for (size_t i = 0; r >= 0 && i < stream->trace->processes.count; i++)
        r = write_titles(stream, sequences, i) < 0 ? error_oom(error)
                                                   : output_drain(stream->output, error);
    if (r >= 0 && stream->trace->manifest.trigger.kind != TRIGGER_NONE && write_trigger(stream) < 0)
        return error_oom(error);
    return r;
}
