#include "client/export/wake-ups.h"

#include "client/trace/history.h"

static bool is_worth_an_arrow(const Trace *trace, const HistoryEntry *entry) {
    return entry->facts.waker.kind == WAKER_THREAD && !entry->is_total &&
           entry->length_ns >= MAX(NS_PER_MS, trace->options.min_duration_ns) &&
           entry_woken_ns(entry) >= trace->window.from_ns &&
           entry_end(entry) <= trace->window.to_ns;
}

int wake_ups_list(Trace *trace, WakeUps *wake_ups) {
    const TraceThread *threads = trace->threads.items;

    ARRAY_FOREACH(thread, &trace->threads)
        for (HistoryReader reader = history_reader(trace, thread); history_next(&reader);) {
            const HistoryEntry *entry = &reader.entry;
            const TraceThread *waker =
                is_worth_an_arrow(trace, entry)
                    ? trace_find_thread(trace, entry->facts.waker.tid, entry_woken_ns(entry))
                    : NULL;

            if (waker && waker->pid == entry->facts.waker.pid &&
                ARRAY_PUSH(wake_ups,
                           (WakeUp){entry_woken_ns(entry), entry_end(entry),
                                    (size_t)(waker - threads), (size_t)(thread - threads)}) < 0)
                return -ENOMEM;
        }
    return 0;
}
