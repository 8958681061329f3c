#include "client/trace/off-cpu.h"

#include "proto/perf-record.h"

/* A thread that runs cannot go so many periods without a sample. */
enum { SILENT_PERIODS = 4 };

/* What a thread's latest record said. */
typedef struct LastSwitch {
    enum { SWITCH_NONE, SWITCH_IN, SWITCH_OUT } kind;
    uint64_t time_ns;
    bool preempted;
} LastSwitch;

static int add_interval(TraceThread *thread, const LastSwitch *from, uint64_t to_ns) {
    OffCpu off = {MAX(from->time_ns, off_cpu_known_from(thread)), MIN(to_ns, thread->info->end_ns),
                  from->preempted};

    return off.from_ns < off.to_ns ? ARRAY_PUSH(&thread->off_cpu, off) : 0;
}

/* Two switches of a kind in a row mean that one was lost, and then no interval is claimed. */
static int note_switch(TraceThread *thread, LastSwitch *last, uint16_t misc, uint64_t time_ns) {
    bool out = misc & PERF_RECORD_MISC_SWITCH_OUT;

    time_ns = MAX(time_ns, last->time_ns);
    if (!out && last->kind != SWITCH_IN && add_interval(thread, last, time_ns) < 0)
        return -ENOMEM;

    *last = (LastSwitch){out ? SWITCH_OUT : SWITCH_IN, time_ns,
                         misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT};
    return 0;
}

static bool has_record_since(Bytes stream, uint32_t type, uint64_t time_ns) {
    Cursor cursor = cursor_over(stream);
    PerfOrigin origin;

    for (PerfRecord record; perf_record_next(&cursor, &record) > 0;)
        if (record.type == type && perf_record_origin(&record, &origin) >= 0 &&
            origin.time >= time_ns)
            return true;
    return false;
}

/* A thread without any switch either ran all the time or never. Its streams tell which. */
static bool never_ran(const Manifest *manifest, const TraceThread *thread) {
    uint64_t from_ns = off_cpu_known_from(thread);

    if (thread->pt.size > 0 || thread->trail.count > 0 ||
        has_record_since(thread->samples, PERF_RECORD_SAMPLE, from_ns))
        return false;
    if (has_record_since(thread->waits, RECORD_ASLEEP, 0))
        return true;
    if (manifest->sample.frequency > 0)
        return thread->info->end_ns >
               from_ns + SILENT_PERIODS * NS_PER_S / manifest->sample.frequency;
    return manifest->pt.filters.count == 0;
}

int off_cpu_read(Trace *trace, Bytes sideband) {
    _cleanup_free_ LastSwitch *last = calloc(trace->threads.count + 1, sizeof(*last));
    Cursor cursor = cursor_over(sideband);
    PerfRecord record;
    PerfOrigin origin;
    int r;

    if (!last)
        return -ENOMEM;

    while ((r = perf_record_next(&cursor, &record)) > 0) {
        if (record.type != PERF_RECORD_SWITCH)
            continue;
        if (perf_record_origin(&record, &origin) < 0)
            return -EBADMSG;

        TraceThread *thread = trace_find_thread(trace, origin.tid, origin.time);
        if (thread &&
            note_switch(thread, &last[thread - trace->threads.items], record.misc, origin.time) < 0)
            return -ENOMEM;
    }

    for (size_t i = 0; r >= 0 && i < trace->threads.count; i++) {
        TraceThread *thread = &trace->threads.items[i];

        if (last[i].kind == SWITCH_OUT ||
            (last[i].kind == SWITCH_NONE && never_ran(&trace->manifest, thread)))
            r = add_interval(thread, &last[i], UINT64_MAX);
    }
    return r;
}
