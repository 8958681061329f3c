#include "client/report/coverage.h"

#include "common/text.h"

void coverage_add_thread(Coverage *coverage, const Trace *trace, const TraceThread *thread) {
    uint64_t from_ns = history_from_ns(thread), to_ns = thread->info->end_ns;

    if (trace_time_in_window(trace, from_ns, to_ns) == 0)
        return;

    from_ns = MAX(from_ns, trace->window.from_ns);
    to_ns = MIN(to_ns, trace->window.to_ns);
    if (coverage->to_ns == 0 || from_ns < coverage->from_ns)
        coverage->from_ns = from_ns;
    coverage->to_ns = MAX(coverage->to_ns, to_ns);
}

static int add_gap(Coverage *coverage, const char *cause, uint64_t length_ns) {
    GapTotals *gap = ARRAY_FIND(known, &coverage->gaps, streq(known->cause, cause));
    if (!gap)
        return ARRAY_PUSH(&coverage->gaps, (GapTotals){cause, 1, length_ns});

    gap->count++;
    gap->total_ns += length_ns;
    return 0;
}

int coverage_add(Coverage *coverage, const Trace *trace, const HistoryReader *reader) {
    const HistoryEntry *entry = &reader->entry;

    if (!entry->is_total && !reader->loss)
        return 0;
    if (reader->is_folded) {
        coverage->detail_from_ns = MAX(coverage->detail_from_ns, entry_end(entry));
        return 0;
    }

    uint64_t length_ns = trace_time_in_window(trace, entry->from_ns, entry_end(entry));
    if (length_ns == 0)
        return 0;
    if (entry->is_total) {
        coverage->counted_waits += count_in_part(entry->count, length_ns, entry->length_ns);
        return 0;
    }
    *(entry->kind == ENTRY_HIDDEN ? &coverage->hidden_ns : &coverage->lost_ns) += length_ns;
    return add_gap(coverage, reader->loss, length_ns);
}

void coverage_finish(Coverage *coverage, const Trace *trace) {
    uint64_t folded_ns = MAX(coverage->detail_from_ns, coverage->from_ns);

    ARRAY_FOREACH(process, &trace->processes)
        folded_ns = MAX(folded_ns, process->manifest->history.detail_from_ns);
    coverage->detail_from_ns = MIN(folded_ns, coverage->to_ns);
}
