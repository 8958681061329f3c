#include "client/source/off-cpu.h"

#include "client/decode/decoders.h"
#include "proto/perf-record.h"

/* What a thread's latest record said. */
typedef struct LastSwitch {
    enum { SWITCH_NONE, SWITCH_IN, SWITCH_OUT } kind;
    uint64_t time_ns;
    bool preempted;
} LastSwitch;

static int add_interval(TraceThread *thread, const LastSwitch *from, uint64_t to_ns) {
    OffCpu off = {MAX(from->time_ns, off_cpu_known_from(thread)), MIN(to_ns, thread->info->end_ns),
                  from->preempted ? OFF_CPU_PREEMPTED : OFF_CPU_BLOCKED};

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

/* A thread without any switch either ran all the time or never. Its streams tell which. */
static bool never_ran(const Trace *trace, const TraceThread *thread) {
    Activity activity = ACTIVITY_NONE_SEEN;

    for (const DecoderType *const *decoder = decoders; *decoder; decoder++)
        if ((*decoder)->activity)
            activity = MAX(activity, (*decoder)->activity(trace, thread));
    return activity == ACTIVITY_NONE_SEEN || activity == ACTIVITY_ASLEEP;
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

        if (last[i].kind == SWITCH_OUT || (last[i].kind == SWITCH_NONE && never_ran(trace, thread)))
            r = add_interval(thread, &last[i], UINT64_MAX);
    }
    return r;
}
