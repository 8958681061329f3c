/* What exporters call the process that a thread belongs to. */
#pragma once

#include "client/trace/trace.h"

/* NULL if it is not known. Another tool's trace can hold pids that its manifest does not name. */
static inline const char *process_name_of(Trace *trace, const TraceThread *thread) {
    const ManifestProcess *recorded = &thread_manifest(trace, thread)->process;

    if (recorded->pid == thread->pid)
        return recorded->name;

    const TraceThread *leader = trace_find_thread(trace, thread->pid, UINT64_MAX);
    return leader ? leader->info->name : NULL;
}

/* The title that it had for most of `window`, or else its latest. NULL if it has none. */
static inline const char *process_title_of(const Trace *trace, const TraceThread *thread,
                                           TimeWindow window) {
    const TraceProcess *process = thread_process(trace, thread);
    size_t begun = ARRAY_COUNT_UP_TO(&process->titles, window.from_ns, window.to_ns);

    return process_title_in(process, window)
               ?: begun > 0 ? process->titles.items[begun - 1].text
                            : NULL;
}
