#include "daemon/helper/history/perf-feed.h"

#include "common/symbols/perf-sample.h"
#include "daemon/helper/history/perf-ring.h"

typedef struct PerfThread {
    uint64_t key;
    PerfRing records, wait_stacks;
    uint64_t head; /* Of `records`, as far as this round goes. */
    HookThread state;
    uint64_t running_since_ns;
    RawStack leaving; /* Of the wait that it is in, once that has been looked for. */
    bool has_ended;
    UT_hash_handle hh;
} PerfThread;

/* A worker has one thread, so all feeds can share these. */
static Buffer spare, found;
static RawStack sampled;

static PerfThread *find_thread(const ProcessHistory *process, pid_t tid) {
    return HASH_GET(process->perf_threads, key, &(uint64_t){(uint32_t)tid});
}

static void read_stack(const ProcessHistory *process, const PerfRecord *record, RawStack *ret) {
    Sample sample;

    ret->known = 0;
    ret->bytes.count = ret->callers.count = 0;
    if (sample_from_perf_record(record, process->settings.sample_type,
                                process->settings.register_mask, &sample) < 0 ||
        buffer_append(&ret->bytes, sample.machine.stack.data, sample.machine.stack.size) < 0 ||
        buffer_append(&ret->callers, sample.callchain.data, sample.callchain.size) < 0)
        return;

    ret->known = sample.machine.known;
    memcpy(ret->registers, sample.machine.registers, sizeof(ret->registers));
}

/* The kernel takes it just before it notes the switch. */
static const RawStack *stack_of_wait(const ProcessHistory *process, PerfThread *thread) {
    PerfRecord record;

    if (!thread->leaving.known && thread->wait_stacks.control &&
        perf_ring_find(&thread->wait_stacks, thread->running_since_ns, thread->state.left_ns,
                       &found, &record))
        read_stack(process, &record, &thread->leaving);
    return &thread->leaving;
}

static void send(ProcessHistory *process, PerfThread *thread, HookKind kind, uint64_t time_ns,
                 const RawStack *stack) {
    HookThread *state = &thread->state;
    HookRecord record = {.event = {{kind, .tid = (pid_t)thread->key},
                                   TAKE(state->since_ns, time_ns),
                                   time_ns,
                                   TAKE_STRUCT(state->counted),
                                   .flags = TAKE(state->flags, 0),
                                   .left_ns = state->left_ns}};

    process_take(process, &record, stack);
    thread->has_ended = kind == HOOK_EXIT;
}

static void end_wait(ProcessHistory *process, PerfThread *thread, uint64_t time_ns) {
    HookThread *state = &thread->state;
    uint32_t flags = process->settings.flags;
    uint64_t length_ns = time_ns - MIN(state->left_ns, time_ns);
    bool preempted = state->flags & EVENT_PREEMPTED;

    /* The low bits of a time are as good as drawn by lot, once they are spread out. */
    WaitDetail detail = judge_wait(&process->spent_ns, time_ns, length_ns, preempted,
                                   hash_words(&time_ns, sizeof(time_ns)));
    if (detail == WAIT_COUNTED && !(flags & HISTORY_EVERY_WAIT)) {
        state->counted.ns[preempted] += length_ns;
        state->counted.count[preempted]++;
        state->flags &= ~(uint32_t)EVENT_PREEMPTED;
        return;
    }

    bool wants_stack = length_ns >= LONG_WAIT_NS || (!preempted && detail != WAIT_COUNTED);
    state->flags |= detail == WAIT_SINGLE ? 0 : EVENT_STAND_IN;
    send(process, thread, HOOK_WAIT, time_ns, wants_stack ? stack_of_wait(process, thread) : NULL);
}

static void take_switch(ProcessHistory *process, PerfThread *thread, uint16_t misc,
                        uint64_t time_ns) {
    HookThread *state = &thread->state;

    if (misc & PERF_RECORD_MISC_SWITCH_OUT) {
        state->left_ns = time_ns;
        state->flags |= misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? EVENT_PREEMPTED : 0;
        return;
    }

    /* With no switch out before it, it was asleep from the start, or else that record was lost. */
    if (!state->left_ns && state->flags & EVENT_FIRST)
        state->left_ns = state->since_ns;
    if (state->left_ns)
        end_wait(process, thread, time_ns);
    else
        state->since_ns = time_ns;
    state->left_ns = thread->leaving.known = 0;
    thread->running_since_ns = time_ns;
}

static void take_name(ProcessHistory *process, PerfThread *thread, const PerfRecord *record,
                      uint64_t time_ns) {
    PerfComm comm;

    if (perf_record_comm(record, &comm) < 0)
        return;

    /* It takes over the main thread's id, and the daemon records it anew under that. */
    if (comm.exec && comm.tid != (pid_t)thread->key) {
        send(process, thread, HOOK_EXIT, time_ns, NULL);
        return;
    }

    HookRecord name = {.task = {{comm.exec ? HOOK_EXEC : HOOK_NAME, .tid = comm.tid}, time_ns}};
    snprintf(name.task.name, sizeof(name.task.name), "%s", comm.name);
    process_take(process, &name, NULL);
}

static void take_record(ProcessHistory *process, PerfThread *thread, const PerfRecord *record) {
    PerfOrigin origin;
    uint64_t count;

    if (thread->has_ended || perf_record_origin(record, &origin) < 0)
        return;

    if (record->type == PERF_RECORD_SWITCH) {
        take_switch(process, thread, record->misc, origin.time);
    } else if (record->type == PERF_RECORD_SAMPLE) {
        read_stack(process, record, &sampled);
        send(process, thread, HOOK_SAMPLE, origin.time, &sampled);
    } else if (record->type == PERF_RECORD_COMM) {
        take_name(process, thread, record, origin.time);
    } else if (record->type == PERF_RECORD_EXIT) {
        send(process, thread, HOOK_EXIT, origin.time, NULL);
    } else if (record->type == PERF_RECORD_LOST && perf_record_lost(record, &count) >= 0) {
        process->lost_events += count;
        thread->state = (HookThread){process->settings.session, .since_ns = origin.time};
        thread->leaving.known = 0;
    }
}

static void take_mapping(ProcessHistory *process, const PerfRecord *record) {
    PerfOrigin origin;
    PerfMmap mmap;

    if (record->type == PERF_RECORD_MMAP2 && perf_record_mmap(record, &mmap) >= 0 &&
        perf_record_origin(record, &origin) >= 0 && mmap.executable)
        process_take_code(process,
                          (HistoryMapping){mmap.start, mmap.start + mmap.size, 0, origin.time},
                          mmap.inode != 0);
}

/* The mappings of all threads come first, as one thread can run code that another has loaded. */
void perf_feed_drain(ProcessHistory *process) {
    PerfRecord record;

    for (PerfThread *thread = process->perf_threads; thread; thread = thread->hh.next) {
        thread->head = perf_ring_head(&thread->records);
        for (uint64_t at = thread->records.control->data_tail;
             perf_ring_read(&thread->records, &at, thread->head, &spare, &record);)
            take_mapping(process, &record);
    }
    for (PerfThread *thread = process->perf_threads; thread; thread = thread->hh.next) {
        uint64_t at = thread->records.control->data_tail;

        if (at == thread->head)
            continue;
        while (perf_ring_read(&thread->records, &at, thread->head, &spare, &record))
            take_record(process, thread, &record);
        __atomic_store_n(&thread->records.control->data_tail, thread->head, __ATOMIC_RELEASE);
        if (thread->state.left_ns)
            stack_of_wait(process, thread);
    }
}

static void free_thread(PerfThread *thread) {
    perf_ring_unmap(&thread->records);
    perf_ring_unmap(&thread->wait_stacks);
    raw_stack_clear(&thread->leaving);
}

void perf_feed_replay(ProcessHistory *process, pid_t tid, Bytes records) {
    _cleanup_(free_thread) PerfThread thread = {(uint32_t)tid, .state.flags = EVENT_FIRST};
    Cursor cursor = cursor_over(records);

    for (PerfRecord record; perf_record_next(&cursor, &record) > 0;) {
        take_mapping(process, &record);
        take_record(process, &thread, &record);
    }
}

void perf_feed_remove(ProcessHistory *process, pid_t tid) {
    PerfThread *thread = find_thread(process, tid);

    if (!thread)
        return;

    perf_feed_drain(process);
    if (!thread->has_ended)
        send(process, thread, HOOK_EXIT, thread->state.left_ns ?: thread->state.since_ns, NULL);
    HASH_DEL(process->perf_threads, thread);
    free_thread(thread);
    free(thread);
}

void perf_feed_clear(ProcessHistory *process) {
    for (PerfThread *thread = process->perf_threads; thread; thread = thread->hh.next)
        free_thread(thread);
    HASH_FREE(process->perf_threads);
}

int perf_feed_add_ring(ProcessHistory *process, const RingHandover *handover, int fd) {
    _cleanup_(perf_ring_unmap) PerfRing ring = {0};
    const HistoryThread *info = &handover->thread;

    int r = perf_ring_map(fd, handover->size, handover->has_wait_stacks, &ring);
    if (r < 0)
        return r;
    if (handover->has_wait_stacks) {
        PerfThread *thread = find_thread(process, info->tid);

        if (thread)
            thread->wait_stacks = TAKE(ring, thread->wait_stacks);
        return 0;
    }

    perf_feed_remove(process, info->tid);
    PerfThread *thread = HASH_NEW(process->perf_threads, key, &(uint64_t){(uint32_t)info->tid});
    if (!thread)
        return -ENOMEM;

    HookRecord birth = {.task = {{HOOK_BIRTH, .tid = info->tid}, info->start_ns, info->inner_tid}};
    memcpy(birth.task.name, info->name, sizeof(info->name));
    process_take(process, &birth, NULL);
    thread->records = TAKE_STRUCT(ring);
    thread->state = (HookThread){process->settings.session, EVENT_FIRST, info->start_ns};
    return 0;
}

void perf_feed_describe(ProcessHistory *process, ThreadStatus *status) {
    PerfThread *thread = find_thread(process, status->thread.tid);
    ThreadHistory *history = process_find_thread(process, status->thread.tid);

    if (!thread || !history)
        return;

    status->hooked = thread->state;
    if (!thread->state.left_ns || history->last_look.from_ns >= thread->state.left_ns ||
        !stack_of_wait(process, thread)->known)
        return;

    history->last_look =
        (Look){thread->state.left_ns, thread->state.left_ns,
               process_add_stack(process, NULL, &thread->leaving, thread->state.left_ns)};
    history->last_look.facts.depth = process_last_depth(process, &thread->leaving);
}
