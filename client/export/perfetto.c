/*
 * Perfetto's protobuf format. Each track is a packet sequence of its own, with a default track, a
 * clock that counts from the previous packet, and names that are spelt out once. That leaves about
 * a dozen bytes for a begin or an end.
 */
#include <inttypes.h>

#include "client/export/export.h"
#include "client/export/perfetto-fields.h"
#include "client/export/protobuf.h"
#include "client/export/wake-ups.h"
#include "client/export/warm-up.h"
#include "client/report/by-symbol.h"
#include "client/trace/history-names.h"
#include "client/trace/history.h"
#include "common/text.h"

enum {
    MAX_LEVELS = 254,   /* Perfetto misreports slices that lie deeper, or drops them. */
    PACKETS_ROOM = 512, /* For what any function here writes, apart from other people's text. */
};

typedef enum Category {
    CATEGORY_TIME_QUALITY = 1,
    CATEGORY_INFERRED,
    CATEGORY_GAP,
    CATEGORY_TRIGGER,
    CATEGORY_TOTAL,
} Category;

/*
 * A plain begin or end, ready to be copied: all of its packet but the timestamp's value. That comes
 * last, because the compressor finds longer repeats if the name and the time lie side by side.
 */
typedef struct Template {
    uint8_t bytes[32];
    uint8_t size;
    uint32_t sequence; /* The one that it is valid for. */
} Template;

typedef struct Name {
    Template begin;
    uint32_t iid; /* Of its name, and of its source location if it has one. */
    SourceLine source;
} Name;

typedef struct Perfetto {
    SliceSink sink;
    Trace *trace;
    Output *output;
    WarmUp warm_up;
    uint32_t sequence;
    uint64_t time_ns;
    bool measured;
    ARRAY(Name) names; /* By symbol. */
    uint32_t last_iid; /* They go by first use, so the file does not depend on who decoded what. */
    Template end;
    const TraceThread *thread;
    HistoryReader history;     /* That thread's. */
    uint32_t *first_sequences; /* By thread: that of its own track, or 0. */
    uint64_t too_deep;
    bool cut_inside; /* The slice at the last level has lost children. */

    /* As they were before the draft, and when its stretch starts. */
    uint64_t earlier_time_ns;
    uint64_t earlier_too_deep;
    HistoryReader earlier_history;
    uint64_t draft_start_ns;
} Perfetto;

/* Where to write next, or NULL without memory. written() takes the end. */
static inline uint8_t *reserve(Perfetto *perfetto, size_t text_bytes) {
    Buffer *buffer = &perfetto->output->buffer;

    if (ARRAY_RESERVE(buffer, PACKETS_ROOM + text_bytes) < 0)
        return NULL;
    return buffer->items + buffer->count;
}

static inline int written(Perfetto *perfetto, const uint8_t *end) {
    Buffer *buffer = &perfetto->output->buffer;

    buffer->count = (size_t)(end - buffer->items);
    return 0;
}

/* Processes take the odd ones and sequences the even. */
static uint64_t process_uuid(pid_t pid) {
    return (uint64_t)pid << 1 | 1;
}

static uint64_t sequence_uuid(uint32_t sequence) {
    return (uint64_t)sequence << 1;
}

static uint8_t *put_interned(uint8_t *at, unsigned field, uint64_t iid, const char *text) {
    uint8_t *entry = pb_begin(at, field);

    return pb_end(pb_string(pb_number(entry, INTERNED_IID, iid), INTERNED_TEXT, text), entry);
}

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

static int write_sequence_start(Perfetto *perfetto, TimeQuality quality) {
    uint8_t *at = reserve(perfetto, 0);
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    at = pb_number(packet, PACKET_SEQUENCE_ID, perfetto->sequence);
    at = pb_number(at, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    at = put_defaults(at, sequence_uuid(perfetto->sequence));
    at = put_clock_snapshot(at, &perfetto->trace->manifest.frozen_at);

    uint8_t *interned = pb_begin(at, PACKET_INTERNED_DATA);
    at = put_interned(interned, INTERNED_CATEGORY, CATEGORY_TIME_QUALITY,
                      time_quality_name(quality));
    at = put_interned(at, INTERNED_CATEGORY, CATEGORY_INFERRED, "inferred");
    at = put_interned(at, INTERNED_CATEGORY, CATEGORY_GAP, "gap");
    at = put_interned(at, INTERNED_CATEGORY, CATEGORY_TRIGGER, "trigger");
    if (quality == TIME_SAMPLED && trace_has_history(perfetto->trace))
        at = put_interned(at, INTERNED_CATEGORY, CATEGORY_TOTAL, "total");
    return written(perfetto, pb_end(pb_end(at, interned), packet));
}

/* The viewer shows a label beside the process's name, where nobody can miss it. */
static int write_process(Perfetto *perfetto, pid_t pid, TimeQuality quality) {
    const ManifestProcess *recorded = &perfetto->trace->manifest.process;
    const TraceThread *leader = trace_find_thread(perfetto->trace, pid, UINT64_MAX);
    const char *known = pid == recorded->pid ? recorded->name : leader ? leader->info->name : NULL;
    _cleanup_free_ char *name = text_to_utf8(known ?: "");
    uint8_t *at = name ? reserve(perfetto, strlen(name)) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *descriptor = pb_begin(packet, PACKET_TRACK_DESCRIPTOR);
    uint8_t *process =
        pb_begin(pb_number(descriptor, TRACK_UUID, process_uuid(pid)), TRACK_PROCESS);
    at = pb_string(pb_number(process, PROCESS_PID, (uint64_t)pid), PROCESS_NAME, name);
    if (quality != TIME_MEASURED)
        at = pb_string(at, PROCESS_LABEL, time_quality_name(quality));
    return written(perfetto, pb_end(pb_end(pb_end(at, process), descriptor), packet));
}

/* A thread's first track is the thread's own; one from another engine hangs below it. */
static int write_track(Perfetto *perfetto, const Track *track) {
    const TraceThread *thread = track->thread;
    _cleanup_free_ char *name = text_to_utf8(thread->info->name ?: "");
    uint8_t *at = name ? reserve(perfetto, strlen(name)) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *descriptor = pb_begin(packet, PACKET_TRACK_DESCRIPTOR);
    at = pb_number(descriptor, TRACK_UUID, sequence_uuid(perfetto->sequence));
    if (thread == perfetto->thread) {
        at = pb_number(at, TRACK_PARENT, sequence_uuid(perfetto->sequence - 1));
        at = pb_string(at, TRACK_NAME, track->engine);
    } else {
        uint8_t *details = pb_begin(at, TRACK_THREAD);

        at = pb_number(details, THREAD_PID, (uint64_t)thread->pid);
        at = pb_number(at, THREAD_TID, (uint64_t)thread->info->tid);
        at = pb_end(pb_string(at, THREAD_NAME, name), details);
    }
    return written(perfetto, pb_end(pb_end(at, descriptor), packet));
}

static uint8_t *put_timestamp(uint8_t *at, Perfetto *perfetto, uint64_t time_ns) {
    return pb_number(at, PACKET_TIMESTAMP, time_ns - TAKE(perfetto->time_ns, time_ns));
}

static uint8_t *put_sequence(uint8_t *at, const Perfetto *perfetto) {
    at = pb_number(at, PACKET_SEQUENCE_ID, perfetto->sequence);
    return pb_number(at, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
}

/* What every packet of a sequence starts with. */
static uint8_t *put_header(uint8_t *at, Perfetto *perfetto, uint64_t time_ns) {
    return put_sequence(put_timestamp(at, perfetto, time_ns), perfetto);
}

static uint8_t *put_annotation(uint8_t *at, const char *name, const char *value) {
    uint8_t *annotation = pb_begin(at, EVENT_ANNOTATION);

    at = pb_string(annotation, ANNOTATION_NAME, name);
    return pb_end(pb_string(at, ANNOTATION_STRING, value), annotation);
}

/* The fields of an event that begins a slice of this name, or without one ends a slice. */
static uint8_t *put_event_fields(uint8_t *at, const Perfetto *perfetto, const Name *name) {
    if (!name)
        return pb_number(at, EVENT_TYPE, EVENT_TYPE_END);

    at = pb_number(pb_number(at, EVENT_TYPE, EVENT_TYPE_BEGIN), EVENT_NAME_IID, name->iid);
    if (name->source.file)
        at = pb_number(at, EVENT_SOURCE_LOCATION_IID, name->iid);
    return perfetto->measured ? at : pb_number(at, EVENT_CATEGORY_IID, CATEGORY_TIME_QUALITY);
}

static Template make_template(const Perfetto *perfetto, const Name *name) {
    Template template = {.sequence = perfetto->sequence};
    uint8_t *packet = pb_begin(template.bytes, TRACE_PACKET);
    uint8_t *event = pb_begin(put_sequence(packet, perfetto), PACKET_TRACK_EVENT);
    uint8_t *at = pb_end(put_event_fields(event, perfetto, name), event);

    template.size =
        (uint8_t)(pb_varint(at, PB_KEY(PACKET_TIMESTAMP, PB_WIRE_VARINT)) - template.bytes);
    return template;
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);

    perfetto->sequence++;
    perfetto->time_ns = 0;
    perfetto->measured = track->time_quality == TIME_MEASURED;
    if (write_process(perfetto, track->thread->pid, track->time_quality) < 0 ||
        write_track(perfetto, track) < 0 || write_sequence_start(perfetto, track->time_quality) < 0)
        return error_oom(error);

    if (perfetto->thread != track->thread)
        perfetto->first_sequences[track->thread - perfetto->trace->threads.items] =
            perfetto->sequence;
    perfetto->thread = track->thread;
    perfetto->history = history_reader(perfetto->trace, track->thread);
    perfetto->end = make_template(perfetto, NULL);
    return 0;
}

static int write_name(Perfetto *perfetto, const Symbol *symbol, const Name *name) {
    _cleanup_free_ char *text = text_to_utf8(symbol->name);
    _cleanup_free_ char *file = text_to_utf8(name->source.file ?: "");
    uint8_t *at = text && file ? reserve(perfetto, strlen(text) + strlen(file)) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *interned =
        pb_begin(put_header(packet, perfetto, perfetto->time_ns), PACKET_INTERNED_DATA);
    at = put_interned(interned, INTERNED_EVENT_NAME, name->iid, text);
    if (name->source.file) {
        uint8_t *location = pb_begin(at, INTERNED_SOURCE_LOCATION);

        at = pb_string(pb_number(location, INTERNED_IID, name->iid), LOCATION_FILE, file);
        at = pb_end(pb_number(at, LOCATION_LINE, name->source.line), location);
    }
    return written(perfetto, pb_end(pb_end(at, interned), packet));
}

/* Spells the name out if this sequence lacks it. NULL without memory. */
static const Name *intern_name(Perfetto *perfetto, const Symbol *symbol) {
    Name *name = BY_SYMBOL(&perfetto->names, symbol);

    if (!name || name->begin.sequence == perfetto->sequence)
        return name;

    if (name->iid == 0)
        *name = (Name){.iid = ++perfetto->last_iid, .source = symbol_source(symbol)};
    name->begin = make_template(perfetto, name);
    return write_name(perfetto, symbol, name) < 0 ? NULL : name;
}

static int write_begin(Perfetto *perfetto, const SliceEvent *slice) {
    const Name *name = intern_name(perfetto, slice->symbol);
    uint8_t *at = name ? reserve(perfetto, 0) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event = pb_begin(put_header(packet, perfetto, slice->time_ns), PACKET_TRACK_EVENT);
    at = put_event_fields(event, perfetto, name);
    if (unlikely(slice->evidence == SEEN_INFERRED)) {
        at = pb_number(at, EVENT_CATEGORY_IID, CATEGORY_INFERRED);
        at = put_annotation(at, "start", "not seen: it may have begun earlier");
    }
    if (unlikely(slice->evidence == SEEN_CLIPPED))
        at = put_annotation(at, "start", "clipped by --from");
    return written(perfetto, pb_end(pb_end(at, event), packet));
}

/* What the history says of the wait that ends here, if this is one. */
static const WaitFacts *facts_of_wait(Perfetto *perfetto, const SliceEvent *end) {
    if (!end->symbol || end->symbol->kind != SYMBOL_STATE ||
        !streq(end->symbol->name, STATE_BLOCKED))
        return NULL;

    const HistoryEntry *wait = history_blocked_at(
        &perfetto->history, end->time_ns - (end->time_ns - perfetto->time_ns + 1) / 2);
    return wait ? &wait->facts : NULL;
}

static int write_end(Perfetto *perfetto, const SliceEvent *slice) {
    const WaitFacts *facts = facts_of_wait(perfetto, slice);
    _cleanup_free_ char *bytes =
        facts && facts->object ? history_name_object(perfetto->trace, facts) : NULL;
    _cleanup_free_ char *object = bytes ? text_to_utf8(bytes) : NULL;
    uint8_t *at = reserve(perfetto, strlen(object ?: ""));
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event = pb_begin(put_header(packet, perfetto, slice->time_ns), PACKET_TRACK_EVENT);
    at = put_event_fields(event, perfetto, NULL);
    if (facts && facts->in_syscall)
        at = put_annotation(at, "syscall", history_name_syscall(facts).text);
    if (object)
        at = put_annotation(at, "object", object);
    if (unlikely(slice->evidence == SEEN_INFERRED))
        at = put_annotation(at, "end", "not seen: inferred from what came next, if anything");
    if (unlikely(slice->evidence == SEEN_CLIPPED))
        at = put_annotation(at, "end", "clipped by --to");
    if (unlikely(perfetto->cut_inside)) {
        at = put_annotation(at, "children", "left out: too deep for Perfetto");
        perfetto->cut_inside = false;
    }
    return written(perfetto, pb_end(pb_end(at, event), packet));
}

static int write_gap(Perfetto *perfetto, const SliceEvent *gap) {
    _cleanup_free_ char *cause = text_to_utf8(gap->cause);
    _cleanup_free_ char *name = cause ? text_format("[gap: %s]", cause) : NULL;
    uint8_t *at = name ? reserve(perfetto, strlen(name)) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event = pb_begin(put_header(packet, perfetto, gap->time_ns), PACKET_TRACK_EVENT);
    at = pb_number(event, EVENT_TYPE, EVENT_TYPE_BEGIN);
    at = pb_number(at, EVENT_CATEGORY_IID, CATEGORY_GAP);
    written(perfetto, pb_end(pb_end(pb_string(at, EVENT_NAME, name), event), packet));
    return write_end(perfetto, &(SliceEvent){.time_ns = gap->until_ns});
}

/* A slice of its own, inside those of the stack that it adds up. */
static int write_total(Perfetto *perfetto, const SliceEvent *total) {
    char count[sizeof("18446744073709551615")];
    uint8_t *at = reserve(perfetto, 0);
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event = pb_begin(put_header(packet, perfetto, total->time_ns), PACKET_TRACK_EVENT);
    at = pb_number(event, EVENT_TYPE, EVENT_TYPE_BEGIN);
    at = pb_string(pb_number(at, EVENT_CATEGORY_IID, CATEGORY_TOTAL), EVENT_NAME, TOTAL_NAME);
    snprintf(count, sizeof(count), "%" PRIu64, total->count);
    at = put_annotation(at, total->total == TOTAL_FOLDED_SAMPLES ? "samples" : "waits", count);
    written(perfetto, pb_end(pb_end(at, event), packet));
    return write_end(perfetto, &(SliceEvent){.time_ns = total->until_ns});
}

static int write_slice(Perfetto *perfetto, const SliceEvent *slice) {
    if (slice->depth >= MAX_LEVELS) {
        perfetto->too_deep += slice->kind == SLICE_BEGIN;
        perfetto->cut_inside = true;
        return 0;
    }

    switch (slice->kind) {
    case SLICE_BEGIN:
        return write_begin(perfetto, slice);
    case SLICE_END:
        return write_end(perfetto, slice);
    case SLICE_TOTAL:
        return slice->depth + 1 < MAX_LEVELS ? write_total(perfetto, slice) : 0;
    case SLICE_GAP:
        return write_gap(perfetto, slice);
    default:
        return 0;
    }
}

static bool needs_remark(const SliceEvent *slice) {
    return slice->evidence == SEEN_INFERRED || slice->evidence == SEEN_CLIPPED;
}

/*
 * Writes slices for as long as a template does for them, and returns the first that is left. Begins
 * and ends alternate at random, so nothing here branches on which it is.
 */
static const SliceEvent *write_plain(Perfetto *perfetto, const SliceEvent *slice,
                                     const SliceEvent *end) {
    enum { TWO_BYTE_LIMIT = 1 << 14, PACKET_ROOM = sizeof(Template) };
    uint8_t *at = reserve(perfetto, (size_t)(end - slice) * PACKET_ROOM);
    const Name *names = perfetto->names.items;
    size_t n_names = perfetto->names.count;
    uint64_t time_ns = perfetto->time_ns;
    uint32_t sequence = perfetto->sequence;

    if (!at || perfetto->cut_inside)
        return slice;

    for (; slice < end; slice++) {
        uint64_t delta = slice->time_ns - time_ns;

        if (unlikely(slice->kind > SLICE_END || needs_remark(slice) || slice->depth >= MAX_LEVELS ||
                     delta >= TWO_BYTE_LIMIT || slice->symbol->id >= n_names))
            break;

        const Template *choices[] = {
            [SLICE_BEGIN] = &names[slice->symbol->id].begin,
            [SLICE_END] = &perfetto->end,
        };
        const Template *template = choices[slice->kind];
        if (unlikely(template->sequence != sequence))
            break;

        size_t more = delta >= PB_MORE, size = template->size;
        memcpy(at, template->bytes, sizeof(template->bytes));
        at[1] = (uint8_t)(size - 1 + more); /* The packet's length. */
        at[size] = (uint8_t)(delta | more * PB_MORE);
        at[size + 1] = (uint8_t)(delta >> 7);
        at += size + 1 + more;
        time_ns += delta;
    }
    perfetto->time_ns = time_ns;
    written(perfetto, at);
    return slice;
}

static int write_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);
    const SliceEvent *end = slices + count;

    while ((slices = write_plain(perfetto, slices, end)) < end)
        if (write_slice(perfetto, slices++) < 0)
            return error_oom(error);
    return output_drain(perfetto->output, error);
}

static int begin_draft(SliceSink *sink, uint64_t start_ns, Error *error) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);

    perfetto->earlier_time_ns = TAKE(perfetto->time_ns, start_ns);
    perfetto->earlier_too_deep = perfetto->too_deep;
    perfetto->earlier_history = perfetto->history;
    perfetto->draft_start_ns = start_ns;
    return output_hold(perfetto->output, error);
}

/* Makes this the place before the draft again, where the names that it spells out are unknown. */
static void rewind_draft(Perfetto *perfetto) {
    ARRAY_FOREACH(name, &perfetto->names)
        name->begin.sequence = 0;
    perfetto->time_ns = perfetto->earlier_time_ns;
    perfetto->too_deep = perfetto->earlier_too_deep;
    perfetto->cut_inside = false;
}

static void discard_draft(SliceSink *sink) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);

    output_discard(perfetto->output);
    perfetto->history = perfetto->earlier_history;
    rewind_draft(perfetto);
}

/* A packet that only moves the sequence's clock. */
static int write_time(Perfetto *perfetto, uint64_t time_ns) {
    uint8_t *at = reserve(perfetto, 0);
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    return written(perfetto, pb_end(put_header(packet, perfetto, time_ns), packet));
}

static int accept_draft(SliceSink *sink, const SliceEvent *outer, size_t count, Error *error) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);
    uint64_t end_ns = perfetto->time_ns;

    int r = output_set_aside(perfetto->output, error);
    rewind_draft(perfetto);
    if (r < 0)
        return r;

    if (write_time(perfetto, perfetto->draft_start_ns) < 0)
        return error_oom(error);

    r = write_slices(sink, outer, count, error);
    perfetto->time_ns = end_ns;
    return r < 0 ? r : output_release(perfetto->output, error);
}

static int write_trigger_track(Perfetto *perfetto) {
    pid_t pid = perfetto->trace->manifest.process.pid;
    uint8_t *at = reserve(perfetto, 0);
    if (!at)
        return -ENOMEM;

    perfetto->sequence++;
    perfetto->time_ns = 0;
    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *descriptor = pb_begin(packet, PACKET_TRACK_DESCRIPTOR);
    at = pb_number(descriptor, TRACK_UUID, sequence_uuid(perfetto->sequence));
    at = pb_string(pb_number(at, TRACK_PARENT, process_uuid(pid)), TRACK_NAME, "trigger");
    written(perfetto, pb_end(pb_end(at, descriptor), packet));
    return write_sequence_start(perfetto, TIME_MEASURED);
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
static int write_trigger(Perfetto *perfetto) {
    const Manifest *manifest = &perfetto->trace->manifest;
    const ManifestTrigger *hit = &manifest->trigger;
    bool lasts = hit->start_ns > 0 && hit->start_ns < hit->time_ns;
    _cleanup_free_ char *name = text_to_utf8(manifest->reason ?: "trigger");
    uint8_t *at =
        name && write_trigger_track(perfetto) >= 0 ? reserve(perfetto, strlen(name)) : NULL;
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    uint8_t *event = pb_begin(put_header(packet, perfetto, lasts ? hit->start_ns : hit->time_ns),
                              PACKET_TRACK_EVENT);
    at = pb_number(event, EVENT_TYPE, lasts ? EVENT_TYPE_BEGIN : EVENT_TYPE_INSTANT);
    at = pb_string(pb_number(at, EVENT_CATEGORY_IID, CATEGORY_TRIGGER), EVENT_NAME, name);
    written(perfetto, pb_end(pb_end(put_hit_details(at, hit), event), packet));
    return lasts ? write_end(perfetto, &(SliceEvent){.time_ns = hit->time_ns}) : 0;
}

/* An instant on a thread's track. It names its clock, as these come in no order of time. */
static int write_arrow_end(Perfetto *perfetto, size_t thread, uint64_t time_ns, uint64_t id,
                           bool is_head) {
    uint8_t *at = reserve(perfetto, 0);
    if (!at)
        return -ENOMEM;

    uint8_t *packet = pb_begin(at, TRACE_PACKET);
    at = pb_number(pb_number(packet, PACKET_TIMESTAMP, time_ns), PACKET_CLOCK_ID,
                   CLOCK_ID_MONOTONIC_RAW);

    uint8_t *event = pb_begin(put_sequence(at, perfetto), PACKET_TRACK_EVENT);
    at = pb_number(event, EVENT_TYPE, EVENT_TYPE_INSTANT);
    at = pb_number(at, EVENT_TRACK_UUID, sequence_uuid(perfetto->first_sequences[thread]));
    at = pb_string(pb_string(at, EVENT_CATEGORY, "wakeup"), EVENT_NAME,
                   is_head ? "[woken]" : "[wakes]");
    at = pb_fixed64(at, is_head ? EVENT_TERMINATING_FLOW_ID : EVENT_FLOW_ID, id);
    return written(perfetto, pb_end(pb_end(at, event), packet));
}

static int write_arrows(Perfetto *perfetto, Error *error) {
    _cleanup_(array_clear) WakeUps wake_ups = {0};
    int r = wake_ups_list(perfetto->trace, &wake_ups) < 0 ? error_oom(error) : 0;

    for (size_t i = 0; r >= 0 && i < wake_ups.count; i++) {
        const WakeUp *wake_up = &wake_ups.items[i];

        if (!perfetto->first_sequences[wake_up->waker] ||
            !perfetto->first_sequences[wake_up->woken])
            continue;
        if (write_arrow_end(perfetto, wake_up->waker, wake_up->woken_ns - 1, i + 1, false) < 0 ||
            write_arrow_end(perfetto, wake_up->woken, wake_up->running_ns - 1, i + 1, true) < 0)
            return error_oom(error);
        r = output_drain(perfetto->output, error);
    }
    return r;
}

static int finish(SliceSink *sink, Error *error) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);

    /* A file without a packet could not be told for what it is. */
    if (perfetto->sequence == 0 &&
        write_process(perfetto, perfetto->trace->manifest.process.pid, TIME_MEASURED) < 0)
        return error_oom(error);

    int r = write_arrows(perfetto, error);
    if (r < 0)
        return r;

    if (perfetto->trace->manifest.trigger.kind != TRIGGER_NONE && write_trigger(perfetto) < 0)
        return error_oom(error);

    if (perfetto->too_deep > 0 &&
        strings_add(&perfetto->trace->warnings,
                    "Perfetto shows only %d levels, so %" PRIu64 " deeper slices were left out; "
                    "'ptctl report' and --format events have them all",
                    MAX_LEVELS, perfetto->too_deep) < 0)
        return error_oom(error);
    return 0;
}

static void perfetto_free(SliceSink *sink) {
    Perfetto *perfetto = CONTAINER_OF(sink, Perfetto, sink);

    warm_up_finish(&perfetto->warm_up);
    array_clear(&perfetto->names);
    free(perfetto->first_sequences);
    free(perfetto);
}

int perfetto_exporter_new(Trace *trace, Output *output, SliceSink **ret) {
    static const Drafting drafting = {MAX_LEVELS - 1, begin_draft, accept_draft, discard_draft};
    _cleanup_free_ uint32_t *sequences = calloc(trace->threads.count + 1, sizeof(*sequences));
    Perfetto *perfetto = sequences ? malloc(sizeof(*perfetto)) : NULL;
    if (!perfetto)
        return -ENOMEM;

    *perfetto =
        (Perfetto){{begin_track, write_slices, finish, perfetto_free, .ignores_addresses = true},
                   trace,
                   output};
    perfetto->first_sequences = TAKE_PTR(sequences);
    perfetto->sink.drafting = output->gzip ? &drafting : NULL;
    warm_up_start(&perfetto->warm_up, trace);
    *ret = &perfetto->sink;
    return 0;
}
