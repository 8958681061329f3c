/* From a feed's records to entries in the threads' logs. */
#include "common/clock.h"
#include "daemon/helper/history/process.h"
#include "daemon/helper/history/reasons.h"

/* Stacks wait for their code at most this long, and in at most a quarter of the memory. */
#define MAX_HOLD_NS (10 * NS_PER_S)

/* With hooks, notice of new code comes by way of the daemon, and is given this long to arrive. */
#define NOTICE_DELAY_NS (100 * NS_PER_MS)

/* What expires a block at a time outlives the session's history by at most this part of it. */
enum { BLOCKS_IN_HISTORY = 16, TYPICAL_ENTRY_BYTES = 20 };

uint32_t process_intern_stack(ProcessHistory *process, const Backtrace *stack) {
    uint32_t chain = stack->complete ? 0 : chains_extend(&process->chains, 0, FRAMES_CUT_OFF);

    for (size_t i = stack->frames.count; i-- > 0;)
        if (!(chain = chains_extend(&process->chains, chain, stack->frames.items[i].address)))
            break;
    return chain;
}

static size_t interned_bytes(const ProcessHistory *process) {
    return chains_bytes(&process->chains) + process_runtime_bytes(&process->runtime);
}

uint32_t process_add_stack(ProcessHistory *process, ThreadHistory *thread, const RawStack *raw,
                           uint64_t time_ns) {
    Backtrace *stack = &process->backtrace;
    Sample sample = {
        time_ns,
        .machine = {.known = raw->known, raw->registers[REGISTER_SP], buffer_bytes(&raw->bytes)},
        buffer_bytes(&raw->callers),
        process_runtime_begin_stack(&process->runtime, &raw->runtime, time_ns),
    };

    memcpy(sample.machine.registers, raw->registers, sizeof(raw->registers));
    if (!raw->known || process_code_unwind(&process->code, &sample, stack) < 0 ||
        stack->frames.count == 0)
        return 0;

    process->lacks_code |= !process_code_contains(&process->code, stack->frames.items[0].address);
    if (thread &&
        TAKE(thread->joiner_generation, process->code.generation) != process->code.generation)
        stack_joiner_clear(&thread->joiner);

    /* Stacks are joined by their functions, and to the unwinder all generated code is one. */
    if (thread && process->settings.joins_stacks && !sample.generated.end &&
        (stack_joiner_note(&thread->joiner, stack) < 0 || stack_join(&thread->joiner, stack) < 0))
        return 0;

    /* A crash may be in the runtime's own code, so a mark's stack keeps those frames. */
    size_t before = interned_bytes(process);
    const Backtrace *whole = process_runtime_interleave(&process->runtime, &process->chains,
                                                        &raw->runtime, stack, raw->is_of_mark);
    uint32_t chain = process_intern_stack(process, whole);
    process->is_mixed = whole != stack;
    process->own_bytes += interned_bytes(process) - before;
    return chain;
}

uint8_t process_last_depth(ProcessHistory *process, const RawStack *raw) {
    const MixedStack *mixed = &process->runtime.mixed;
    const Backtrace *stack = &process->backtrace;
    size_t inner = 0;

    if (process->is_mixed)
        return (uint8_t)MIN(mixed->stack.frames.count - mixed->library_frames, UINT8_MAX);

    /* It is from before the hooks knew of the runtime, and cannot be compared with later ones. */
    if (process->runtime.running && raw->runtime.items.count == 0 &&
        !process_runtime_generates_code(&process->runtime))
        return 0;

    while (inner < stack->frames.count &&
           process_code_image(&process->code, stack->frames.items[inner].address) ==
               process_code_image(&process->code, stack->frames.items[0].address))
        inner++;
    return (uint8_t)MIN(stack->frames.count - inner ?: stack->frames.count, UINT8_MAX);
}

/* Where in the stretch the counted waits lay is not known, so they go in its middle. */
static void add_counted(EventEntries *out, const WaitCounts *counted, uint32_t stand_in,
                        uint64_t from_ns, uint64_t to_ns) {
    uint64_t blocked_ns = MIN(counted->ns[0], to_ns - from_ns);
    uint64_t preempted_ns = MIN(counted->ns[1], to_ns - from_ns - blocked_ns);

    from_ns += (to_ns - from_ns - blocked_ns - preempted_ns) / 2;
    if (blocked_ns > 0)
        out->items[out->count++] = (HistoryEntry){
            from_ns, blocked_ns, stand_in, counted->count[0], ENTRY_BLOCKED, true, true};
    if (preempted_ns > 0)
        out->items[out->count++] = (HistoryEntry){from_ns + blocked_ns, preempted_ns,    0,
                                                  counted->count[1],    ENTRY_PREEMPTED, true};
}

static void describe_blocked(const ThreadHistory *thread, const HookEvent *event,
                             HistoryEntry *wait) {
    const Look *looks[] = {&thread->last_look, &thread->first_look};
    bool holder_is_known = wait->facts.waker.kind == WAKER_LOCK_OWNER;

    for (size_t i = 0; !wait->stack && i < ELEMENTSOF(looks); i++)
        if (looks[i]->stack && wait->from_ns <= looks[i]->from_ns &&
            looks[i]->to_ns <= entry_end(wait)) {
            wait->stack = looks[i]->stack;
            wait->facts = looks[i]->facts;
        }
    if (!wait->stack && event->flags & EVENT_STAND_IN) {
        wait->stack = thread->stand_in;
        wait->stack_is_borrowed = true;
    }

    /* If a timer woke it while the lock was still held, even a CPU would not have let it go on. */
    if (holder_is_known && !waker_has_ids(&event->waker))
        return;
    if (event->woken_ns && event->waker.kind < WAKER_KINDS) {
        wait->facts.waker = event->waker;
        wait->facts.runnable_ns =
            MIN(event->time_ns - MIN(event->woken_ns, event->time_ns), wait->length_ns);
    }
}

/*
 * What an event would add to the thread's log. Converted times can be a little out of order, so
 * each is kept from going back.
 */
static EventEntries entries_for_event(const ProcessHistory *process, const ThreadHistory *thread,
                                      const HookEvent *event, uint32_t stack,
                                      const WaitFacts *facts) {
    bool follows =
        thread->feed_ns ? event->since_ns == thread->feed_ns : event->flags & EVENT_FIRST;
    bool hidden = event->flags & EVENT_HIDDEN;
    uint64_t since_ns = thread->at_ns;
    EventEntries out = {.count = 0};

    if (!follows || hidden)
        since_ns = MAX(since_ns, process_time(process, event->since_ns));
    if (since_ns > thread->at_ns)
        out.items[out.count++] = (HistoryEntry){thread->at_ns, since_ns - thread->at_ns,
                                                .kind = hidden ? ENTRY_HIDDEN : ENTRY_LOST};

    uint64_t to_ns = MAX(since_ns, process_time(process, event->time_ns)), from_ns = to_ns;
    if (event->head.kind == HOOK_WAIT && event->left_ns <= event->since_ns)
        from_ns = since_ns;
    else if (event->head.kind == HOOK_WAIT)
        from_ns =
            MAX(since_ns, to_ns - MIN(to_ns, event->time_ns - MIN(event->time_ns, event->left_ns)));
    add_counted(&out, &event->counted, thread->stand_in, since_ns, from_ns);

    HistoryEntry own = {from_ns,
                        to_ns - from_ns,
                        stack,
                        1,
                        ENTRY_SAMPLE,
                        .facts = *facts,
                        stack_height(event->passes.stack_pointer),
                        event->passes.count,
                        event->passes.is_input};
    if (event->head.kind == HOOK_WAIT)
        own.kind = event->flags & EVENT_PREEMPTED ? ENTRY_PREEMPTED : ENTRY_BLOCKED;
    if (own.kind == ENTRY_BLOCKED)
        describe_blocked(thread, event, &own);
    own.facts.throttled = event->flags & EVENT_THROTTLED;
    if (event->head.kind == HOOK_SAMPLE || own.length_ns > 0)
        out.items[out.count++] = own;
    return out;
}

/* The inverse of process_time(), for a time that is just past. */
static uint64_t feed_time(const ProcessHistory *process, uint64_t time_ns) {
    const ClockBridge *clock = process->clock;
    const ClockPair *now = clock ? &clock->items[clock->count - 1] : &(ClockPair){0};

    return time_ns + now->monotonic_ns - now->ns;
}

EventEntries entries_since_last_event(const ProcessHistory *process, const ThreadHistory *thread,
                                      const ThreadStatus *status, uint64_t seen_ns) {
    const HookThread *state = &status->hooked;
    bool has_run = state->session && (!(state->flags & EVENT_FIRST) || state->left_ns ||
                                      state->counted.count[0] || state->counted.count[1]);
    uint64_t feed_ns = feed_time(process, seen_ns);
    HookEvent event = {{state->left_ns ? HOOK_WAIT : HOOK_EXIT},
                       state->since_ns,
                       feed_ns,
                       state->counted,
                       state->passes,
                       .flags = state->flags,
                       .left_ns = state->left_ns};
    WaitFacts facts = {
        .reason = wait_reason(state->flags & (EVENT_STOPPED | EVENT_FROZEN), 0, NULL, 0, false)};

    if (has_run && state->left_ns && state->woken_ns > state->left_ns) {
        event.woken_ns = state->woken_ns;
        event.waker = state->waker;
    }
    if (has_run)
        return entries_for_event(process, thread, &event, 0, &facts);
    if (thread->feed_ns || status->guess == GUESS_UNKNOWN)
        return (EventEntries){{{thread->at_ns, UINT64_MAX - thread->at_ns, .kind = ENTRY_LOST}}, 1};

    bool asleep = status->guess == GUESS_ASLEEP || state->woken_ns;
    event = (HookEvent){{asleep ? HOOK_WAIT : HOOK_EXIT}, feed_ns, feed_ns, .flags = EVENT_FIRST};
    return entries_for_event(process, thread, &event, 0, &facts);
}

static void append(ProcessHistory *process, ThreadHistory *thread, const HistoryEntry *entry) {
    if (entry->kind == ENTRY_LOST)
        tally_add(&process->losses, entry->from_ns, entry_end(entry));
    if (log_append(&thread->log, thread->at_ns, process->settings.length_ns / BLOCKS_IN_HISTORY,
                   entry) < 0)
        thread->feed_ns = UINT64_MAX; /* So that its next event shows a loss. */
    else
        thread->at_ns = entry_end(entry);
    process->own_bytes += TYPICAL_ENTRY_BYTES;
    process_watch_entry(process, thread, entry);
}

/* Just after its stack has been added, if it has one. */
static WaitFacts facts_of_wait(ProcessHistory *process, const HookEvent *event, const RawStack *raw,
                               uint32_t stack) {
    WaitFacts facts = {event->flags & EVENT_IN_SYSCALL, (uint32_t)event->syscall,
                       .argument = event->arguments[0]};
    char name[TASK_NAME_BYTES] = "";

    facts.reason =
        wait_reason(event->flags, event->syscall, event->arguments,
                    stack ? raw->registers[REGISTER_SP] : 0, raw && raw->object_is_socket);
    if (raw && raw->object.count > 0)
        facts.object = chains_add_text(&process->chains, (const char *)raw->object.items);
    if (stack) {
        facts.depth = process_last_depth(process, raw);
        facts.height = stack_height(raw->registers[REGISTER_SP]);
        process_note_runtime_lock(process, raw, event->head.tid, &facts);
    }
    memcpy(name, event->waker_name, sizeof(name) - 1);
    if (*name && event->waker.kind == WAKER_THREAD)
        facts.waker_name = chains_add_text(&process->chains, name);
    return facts;
}

static void take_event(ProcessHistory *process, const HookEvent *event, const RawStack *raw) {
    uint64_t time_ns = process_time(process, event->time_ns);
    uint64_t since_ns = process_time(process, event->since_ns);

    /* An exit with no time of its own is that of a thread of which the hooks held nothing. */
    ThreadHistory *thread = event->head.kind == HOOK_EXIT && event->since_ns == event->time_ns
                                ? process_find_thread(process, event->head.tid)
                                : process_get_thread(process, event->head.tid, since_ns);
    if (!thread)
        return;

    uint32_t stack = raw ? process_add_stack(process, thread, raw, time_ns) : 0;
    bool blocked = event->head.kind == HOOK_WAIT && !(event->flags & EVENT_PREEMPTED);
    WaitFacts facts = blocked ? facts_of_wait(process, event, raw, stack) : (WaitFacts){0};
    if (event->resident_pages)
        process_note_memory(process, time_ns, event->resident_pages);
    if (stack && event->flags & EVENT_STAND_IN)
        thread->stand_in = stack;

    EventEntries entries = entries_for_event(process, thread, event, stack, &facts);
    thread->feed_ns = event->time_ns;
    for (size_t i = 0; i < entries.count; i++)
        append(process, thread, &entries.items[i]);
    if (event->head.kind == HOOK_EXIT)
        process_end_thread(process, thread, time_ns);
}

/* A thread that execs takes over the main thread's id, and its old one ends with no event. */
static void take_exec(ProcessHistory *process, pid_t tid, uint64_t time_ns) {
    ThreadHistory *thread, *next;

    if (TAKE(process->settings.awaits_exec, false))
        process->settings.start_ns = process->whole_from_ns = time_ns;
    HASH_ITER(hh, process->live, thread, next) {
        thread->stand_in = 0;
        if (thread->info.tid != tid && process->settings.hooked)
            process_end_thread(process, thread, time_ns);
        else if (thread->feed_ns == 0 && thread->at_ns < process->settings.start_ns)
            thread->at_ns = thread->info.start_ns = process->settings.start_ns;
    }
}

static void take_task(ProcessHistory *process, const HookTask *task) {
    uint64_t time_ns = process_time(process, task->time_ns);
    ThreadHistory *thread = process_find_thread(process, task->head.tid);

    /* The exit of an earlier thread with this id was lost. One just listed has had no event yet. */
    if (thread && thread->feed_ns && task->head.kind == HOOK_BIRTH)
        process_end_thread(process, TAKE_PTR(thread), 0);
    if (thread && task->head.kind == HOOK_BIRTH)
        thread->at_ns = thread->info.start_ns = MAX(thread->at_ns, time_ns);
    if (task->head.kind == HOOK_EXEC)
        take_exec(process, task->head.tid, time_ns);
    if (task->head.kind != HOOK_NAME)
        thread = process_get_thread(process, task->head.tid, time_ns);
    if (!thread)
        return;

    thread->info.inner_tid = (pid_t)task->inner_tid ?: thread->info.inner_tid;
    snprintf(thread->info.name, sizeof(thread->info.name), "%.*s", TASK_NAME_BYTES - 1, task->name);
}

static void apply(ProcessHistory *process, const HookRecord *record, const RawStack *stack) {
    if (record->head.kind == HOOK_MARK)
        process_take_mark(process, &record->mark, stack);
    else if (record->head.kind <= HOOK_EXIT)
        take_event(process, &record->event, stack);
    else
        take_task(process, &record->task);
}

/* Of a record that has a stack. */
static uint64_t time_of(const ProcessHistory *process, const HookRecord *record) {
    return process_time(process, record->head.kind == HOOK_MARK ? record->mark.time_ns
                                                                : record->event.time_ns);
}

static bool awaits_code(const ProcessHistory *process, const HookRecord *record,
                        const RawStack *stack) {
    if (!stack || !stack->known)
        return false;

    uint64_t time_ns = time_of(process, record);
    return process->code_is_changing || process->runtime.is_awaited ||
           process_code_is_behind(&process->code, time_ns) ||
           (process->clock &&
            time_ns + NOTICE_DELAY_NS > process->clock->items[process->clock->count - 1].ns);
}

static size_t held_size(const HeldRecord *held) {
    return sizeof(*held) + held->stack.bytes.count + held->stack.runtime.items.count +
           held->stack.runtime.excerpts.count;
}

static bool hold(ProcessHistory *process, const HookRecord *record, const RawStack *stack) {
    const RawStack *from = stack ?: &(RawStack){0};
    HeldRecord held = {*record, {from->known, .object_is_socket = from->object_is_socket}};

    memcpy(held.stack.registers, from->registers, sizeof(from->registers));
    if (buffer_append(&held.stack.bytes, from->bytes.items, from->bytes.count) < 0 ||
        buffer_append(&held.stack.callers, from->callers.items, from->callers.count) < 0 ||
        buffer_append(&held.stack.object, from->object.items, from->object.count) < 0 ||
        buffer_append(&held.stack.runtime.items, from->runtime.items.items,
                      from->runtime.items.count) < 0 ||
        buffer_append(&held.stack.runtime.excerpts, from->runtime.excerpts.items,
                      from->runtime.excerpts.count) < 0 ||
        ARRAY_PUSH(&process->held, held) < 0) {
        raw_stack_clear(&held.stack);
        return false;
    }
    process->held_bytes += held_size(&held);
    return true;
}

void process_release_held(ProcessHistory *process, bool all) {
    uint64_t overdue_ns = clock_ns(RECORDING_CLOCK) - MAX_HOLD_NS;
    size_t count = 0;

    process->code_is_changing = false;
    for (; count < process->held.count; count++) {
        HeldRecord *held = &process->held.items[count];

        if (!all && awaits_code(process, &held->record, &held->stack) &&
            process->held_bytes <= process->settings.memory_bytes / 8 &&
            time_of(process, &held->record) > overdue_ns)
            break;
        apply(process, &held->record, &held->stack);
        process->held_bytes -= held_size(held);
        raw_stack_clear(&held->stack);
    }
    ARRAY_REMOVE(&process->held, 0, count);
    if (process->held.count == 0)
        array_clear(&process->held);
}

void process_take_code(ProcessHistory *process, HistoryMapping mapping, bool has_file) {
    process->code_is_changing |= process_code_note(&process->code, mapping, has_file);
}

void process_take(ProcessHistory *process, const HookRecord *record, const RawStack *stack) {
    process->is_active = true;
    process->runtime.is_outdated |= record->head.kind == HOOK_EXEC;
    if (record->head.kind == HOOK_TITLE) {
        process_note_title(process, &record->title.title,
                           process_time(process, record->title.from_ns),
                           process_time(process, record->title.to_ns));
    } else if (process->held.count == 0 && !awaits_code(process, record, stack)) {
        apply(process, record, stack);
    } else if (!hold(process, record, stack)) {
        process->lost_events++;
    } else if (process->held_bytes > process->settings.memory_bytes / 4) {
        process_release_held(process, false);
    }
}
