/* A process's history, and the coming and going of its threads. */
#include "daemon/helper/history/process.h"

#include <utlist.h>

enum { MAX_JOINER_LINKS = 2048 };

void raw_stack_clear(RawStack *stack) {
    array_clear(&stack->bytes);
    array_clear(&stack->callers);
    array_clear(&stack->object);
    array_clear(&stack->runtime.items);
    array_clear(&stack->runtime.excerpts);
    stack->known = 0;
}

ProcessHistory *process_new(const HistorySettings *settings, Binaries *binaries,
                            const ClockBridge *clock) {
    ProcessHistory *process = malloc(sizeof(*process));
    bool by_callchain = settings->flags & HISTORY_FRAME_POINTERS;

    if (process)
        *process = (ProcessHistory){
            .key = settings->session,
            .settings = *settings,
            .clock = settings->hooked ? clock : NULL,
            .code = {binaries, .by_callchain = by_callchain,
                     .names_frames = by_callchain || settings->joins_stacks},
            .whole_from_ns = settings->start_ns,
            .allowance_bytes = UINT64_MAX,
        };
    return process;
}

void process_free(ProcessHistory *process) {
    if (!process)
        return;

    while (process->live)
        process_end_thread(process, process->live, 0);
    while (process->ended)
        process_drop_thread(process);
    ARRAY_FOREACH(held, &process->held)
        raw_stack_clear(&held->stack);
    array_clear(&process->held);
    array_clear(&process->held_back);
    array_clear(&process->marks);
    array_clear(&process->memory);
    array_clear(&process->titles);
    array_clear(&process->goroutines);
    backtrace_clear(&process->backtrace);
    process_runtime_clear(&process->runtime);
    chains_clear(&process->chains);
    process_code_clear(&process->code);
    free(process);
}

/*
 * A thread's own timer fires once in each period of its CPU time. A CPU's timer catches a thread
 * that runs in bursts at random, and leaves a gap of six periods once in 400 times.
 */
uint64_t process_sample_reach(const ProcessHistory *process) {
    uint64_t period_ns = process->settings.sample_period_ns;

    return process->settings.hooked ? 3 * period_ns : period_ns * 3 / 4;
}

ThreadHistory *process_find_thread(const ProcessHistory *process, pid_t tid) {
    return HASH_GET(process->live, key, &(uint64_t){(uint32_t)tid});
}

/* A thread is still listed for a moment after its last event. */
static ThreadHistory *find_just_ended(const ProcessHistory *process, pid_t tid, uint64_t time_ns) {
    for (ThreadHistory *thread = process->ended ? process->ended->prev : NULL;
         thread && thread->info.end_ns + NS_PER_S > time_ns;
         thread = thread == process->ended ? NULL : thread->prev)
        if (thread->info.tid == tid)
            return thread;
    return NULL;
}

ThreadHistory *process_get_thread(ProcessHistory *process, pid_t tid, uint64_t start_ns) {
    ThreadHistory *thread = process_find_thread(process, tid);

    if (!thread && (thread = HASH_NEW(process->live, key, &(uint64_t){(uint32_t)tid}))) {
        /* A thread that execs takes over the main thread's id, and its time of birth too. */
        const ThreadHistory *former =
            tid == process->settings.pid ? find_just_ended(process, tid, start_ns) : NULL;

        thread->at_ns = MAX(start_ns, former ? former->info.end_ns : process->settings.start_ns);
        thread->info = (HistoryThread){tid, tid, .start_ns = thread->at_ns};
        thread->joiner.max_links = MAX_JOINER_LINKS;
        process->own_bytes += sizeof(*thread);
    }
    return thread;
}

ThreadHistory *process_list_thread(ProcessHistory *process, const HistoryThread *info,
                                   uint64_t listed_ns) {
    ThreadHistory *thread = process_find_thread(process, info->tid)
                                ?: find_just_ended(process, info->tid, listed_ns)
                                ?: process_get_thread(process, info->tid, info->start_ns);
    if (!thread)
        return NULL;

    thread->info.inner_tid = info->inner_tid ?: thread->info.inner_tid;
    if (!*thread->info.name)
        memcpy(thread->info.name, info->name, sizeof(info->name));
    return thread->info.end_ns ? NULL : thread;
}

void process_end_thread(ProcessHistory *process, ThreadHistory *thread, uint64_t end_ns) {
    HASH_DEL(process->live, thread);
    DL_APPEND(process->ended, thread);
    process->ended_count++;
    thread->info.end_ns = MAX(end_ns, thread->at_ns) ?: 1;
    stack_joiner_clear(&thread->joiner);
    free(TAKE_PTR(thread->watch.seen));
    if (thread->log.count > 0)
        block_trim(&thread->log.items[thread->log.count - 1]);
}

void process_drop_thread(ProcessHistory *process) {
    ThreadHistory *thread = process->ended;

    DL_DELETE(process->ended, thread);
    process->ended_count--;
    log_clear(&thread->log);
    free(thread);
}
