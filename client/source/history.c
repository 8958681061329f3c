#include "client/source/history.h"

#include "client/trace/history.h"
#include "client/trace/runtime-frames.h"
#include "common/text.h"

static int compare_streams(const void *left, const void *right) {
    const HistoryStream *a = left, *b = right;

    return COMPARE(a->tid, b->tid) ?: COMPARE(a->start_ns, b->start_ns);
}

static bool ended_by(const ManifestThread *thread, const HistoryStream *stream) {
    return (COMPARE(thread->tid, stream->tid) ?: COMPARE(thread->end_ns, stream->start_ns)) <= 0;
}

/* A stream belongs to the first thread with its tid that had not ended by its start. */
static int assign_streams(Trace *trace, HistoryTables *tables) {
    size_t at = 0;

    ARRAY_SORT(&tables->streams, compare_streams);
    ARRAY_FOREACH(stream, &tables->streams) {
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

static int add_titles(Trace *trace, TraceProcess *process) {
    const HistoryTables *tables = &process->history;

    ARRAY_FOREACH(span, &tables->titles) {
        _cleanup_free_ char *text = chain_text(&tables->links, span->text);
        const char *kept = text ? trace_keep_text(trace, text_trim(text)) : NULL;

        if (!kept || (*kept && ARRAY_PUSH(&process->titles,
                                          (ProcessTitle){{span->from_ns, span->to_ns}, kept}) < 0))
            return -ENOMEM;
    }
    return 0;
}

/* A chain then has one number throughout the trace, which also tells whose it is. */
static int move_links(Trace *trace, TraceProcess *process) {
    HistoryTables *tables = &process->history;
    uint32_t before = process->chains_before;

    if (tables->links.count > UINT32_MAX - before ||
        ARRAY_RESERVE(&trace->links, tables->links.count) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(link, &tables->links)
        trace->links.items[trace->links.count++] =
            (ChainLink){link->word, link->parent ? link->parent + before : 0};
    ARRAY_FOREACH(mark, &tables->marks)
        mark->stack += mark->stack ? before : 0;
    ARRAY_FOREACH(sighting, &tables->goroutines) {
        sighting->reason += sighting->reason ? before : 0;
        sighting->stack += sighting->stack ? before : 0;
    }
    process->chain_count = (uint32_t)tables->links.count;
    array_clear(&tables->links);
    array_clear(&tables->titles);
    return 0;
}

int history_read(Trace *trace, Bytes file) {
    TraceProcess *process = trace_newest_process(trace);

    int r = file.size > 0 ? history_tables_read(file, &process->history) : 0;
    if (r < 0)
        return r;
    if ((!trace->options.withholds_program_data && add_titles(trace, process) < 0) ||
        runtime_frames_read(trace, process) < 0 || move_links(trace, process) < 0 ||
        assign_streams(trace, &process->history) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(thread, &trace->threads)
        if (thread->streams.count > 0 && list_off_cpu(trace, thread) < 0)
            return -ENOMEM;
    return 0;
}
