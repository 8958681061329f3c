#include "client/source/history.h"

#include "client/trace/history.h"

static int compare_streams(const void *left, const void *right) {
    const HistoryStream *a = left, *b = right;

    return COMPARE(a->tid, b->tid) ?: COMPARE(a->start_ns, b->start_ns);
}

static bool ended_by(const ManifestThread *thread, const HistoryStream *stream) {
    return (COMPARE(thread->tid, stream->tid) ?: COMPARE(thread->end_ns, stream->start_ns)) <= 0;
}

/* A stream belongs to the first thread with its tid that had not ended by its start. */
static int assign_streams(Trace *trace) {
    size_t at = 0;

    ARRAY_SORT(&trace->history.streams, compare_streams);
    ARRAY_FOREACH(stream, &trace->history.streams) {
        while (at < trace->threads.count && ended_by(trace->threads.items[at].info, stream))
            at++;
        if (at < trace->threads.count && trace->threads.items[at].info->tid == stream->tid &&
            ARRAY_PUSH(&trace->threads.items[at].history, *stream) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Unknown times that touch become one. */
static int add_interval(TraceThread *thread, OffCpu off) {
    if (off.from_ns >= off.to_ns)
        return 0;

    if (off.state == OFF_CPU_UNKNOWN && thread->off_cpu.count > 0) {
        OffCpu *last = &thread->off_cpu.items[thread->off_cpu.count - 1];

        if (last->state == OFF_CPU_UNKNOWN && last->to_ns == off.from_ns) {
            last->to_ns = off.to_ns;
            return 0;
        }
    }
    return ARRAY_PUSH(&thread->off_cpu, off);
}

/* A total's waits lay anywhere between the entries around it, so all of that time is unknown. */
static int list_off_cpu(const Trace *trace, TraceThread *thread) {
    uint64_t known_to_ns = history_from_ns(thread);
    bool after_total = false;

    if (add_interval(thread, (OffCpu){thread->info->start_ns, known_to_ns, OFF_CPU_UNKNOWN}) < 0)
        return -ENOMEM;

    for (HistoryReader reader = history_reader(trace, thread); history_next(&reader);) {
        const HistoryEntry *entry = &reader.entry;
        OffCpu off = {entry->from_ns, entry_end(entry), OFF_CPU_UNKNOWN};

        if (entry_is_wait(entry) && !entry->is_total)
            off.state = entry->kind == ENTRY_BLOCKED ? OFF_CPU_BLOCKED : OFF_CPU_PREEMPTED;
        if ((after_total || entry->is_total) &&
            add_interval(thread, (OffCpu){known_to_ns, off.from_ns, OFF_CPU_UNKNOWN}) < 0)
            return -ENOMEM;
        if (add_interval(thread, off) < 0)
            return -ENOMEM;
        known_to_ns = off.to_ns;
        after_total = entry->is_total && !reader.is_folded;
    }
    return after_total
               ? add_interval(thread, (OffCpu){known_to_ns, thread->info->end_ns, OFF_CPU_UNKNOWN})
               : 0;
}

int history_read(Trace *trace, Bytes file) {
    int r = file.size > 0 ? history_tables_read(file, &trace->history) : 0;
    if (r < 0)
        return r;
    if (assign_streams(trace) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(thread, &trace->threads)
        if (thread->streams.count > 0 && list_off_cpu(trace, thread) < 0)
            return -ENOMEM;
    return 0;
}
