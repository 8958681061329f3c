/* Where threads are blocked now, and on what, read from their memory without stopping them. */
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>

#include "common/clock.h"
#include "common/io.h"
#include "daemon/helper/history/process.h"
#include "daemon/helper/history/reasons.h"

#define FIRST_READ_BYTES (8 * KIB)
#define MOST_READ_BYTES (8 * MIB)

/* Whether there may be more. */
static bool read_stack(RawStack *raw, size_t size, int memory_fd) {
    Buffer *bytes = &raw->bytes;

    if (ARRAY_RESERVE(bytes, size - bytes->count) < 0)
        return false;

    ssize_t n = pread(memory_fd, bytes->items + bytes->count, size - bytes->count,
                      (off_t)(raw->registers[REGISTER_SP] + bytes->count));
    bytes->count += n > 0 ? (size_t)n : 0;
    return bytes->count == size;
}

static Waker owner_named(const ProcessHistory *process, uint32_t inner_tid) {
    const ThreadHistory *owner = process_find_thread(process, (pid_t)inner_tid);

    if (!owner || owner->info.inner_tid != (pid_t)inner_tid)
        for (owner = process->live; owner && owner->info.inner_tid != (pid_t)inner_tid;)
            owner = owner->hh.next;
    return owner ? (Waker){WAKER_LOCK_OWNER, process->settings.pid, owner->info.tid} : (Waker){0};
}

/*
 * glibc's mutex has its futex, a count, its owner and how many use it. Its rwlock has two futexes
 * that count no further than 3, two words of padding, and its writer.
 */
static Waker find_lock_owner(const ProcessHistory *process, const Sleeper *sleeper, int memory_fd) {
    uint32_t words[5];

    if (!read_exactly_at(memory_fd, sleeper->arguments[0], words, sizeof(words)))
        return (Waker){0};
    if ((sleeper->arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
        return words[2] && words[3] ? owner_named(process, words[2]) : (Waker){0};
    if (words[1] == 0 && words[2] == 0 && words[3])
        return owner_named(process, words[3]);
    return words[1] <= 3 && words[2] == 0 && words[3] == 0 && words[4]
               ? owner_named(process, words[4])
               : (Waker){0};
}

void process_note_runtime_lock(ProcessHistory *process, const RawStack *raw, pid_t tid,
                               WaitFacts *facts) {
    Runtime *runtime = process->runtime.running;
    RuntimeLock lock;

    if (process->is_mixed && process->runtime.mixed.is_housekeeping)
        facts->role = WAIT_HOUSEKEEPING;
    if (!runtime || !facts->in_syscall || facts->syscall != SYS_futex ||
        facts->reason == REASON_STOPPED || facts->reason == REASON_FROZEN ||
        !runtime->type->find_lock(runtime, buffer_bytes(&raw->runtime.items), facts, &lock))
        return;

    facts->reason = REASON_LOCK;
    facts->argument = lock.address;
    facts->role = lock.role;
    if (!lock.name)
        return;

    Waker holder = owner_named(process, lock.holder);
    facts->object = chains_add_text(&process->chains, lock.name);
    facts->waker = holder.tid == tid ? (Waker){0} : holder;
}

static int descriptor_of(const Sleeper *sleeper, WaitReason reason, int memory_fd) {
    struct pollfd polled;

    switch (sleeper->syscall) {
    case SYS_poll:
    case SYS_ppoll:
        return sleeper->arguments[1] == 1 &&
                       read_exactly_at(memory_fd, sleeper->arguments[0], &polled, sizeof(polled))
                   ? polled.fd
                   : -1;
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_connect:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (int)sleeper->arguments[0];
    default:
        return reason == REASON_FILE_LOCK ? (int)sleeper->arguments[0] : -1;
    }
}

/* The stack holds still, so it can be read on for as long as that finds more frames. */
static void find_stack(ProcessHistory *process, const Sleeper *sleeper, pid_t inner_tid,
                       int memory_fd, Look *look) {
    Runtime *runtime = process->runtime.is_outdated ? NULL : process->runtime.running;
    uint64_t bp = sleeper->hooked.frame_pointer;
    _cleanup_(raw_stack_clear) RawStack raw = {
        REGISTER_BIT(REGISTER_IP) | REGISTER_BIT(REGISTER_SP) |
            (bp ? REGISTER_BIT(REGISTER_BP) : 0),
        {[REGISTER_BP] = bp, [REGISTER_SP] = sleeper->sp, [REGISTER_IP] = sleeper->ip},
    };
    size_t frames = 0;

    if (runtime)
        runtime->type->take_sleeper(runtime, (uint32_t)inner_tid, process->runtime.round,
                                    &raw.runtime.items);
    for (size_t size = FIRST_READ_BYTES; size <= MOST_READ_BYTES; size *= 8) {
        bool has_more = read_stack(&raw, size, memory_fd);

        look->to_ns = clock_ns(RECORDING_CLOCK);
        look->stack = process_add_stack(process, NULL, &raw, sleeper->seen_ns);
        size_t found = process->backtrace.frames.count;
        if (!has_more || !look->stack || process->backtrace.complete ||
            (TAKE(frames, found) == found && size > 64 * KIB))
            break;
    }
    look->facts.depth = look->stack ? process_last_depth(process, &raw) : 0;
    look->facts.height = stack_height(sleeper->sp);
    process_note_runtime_lock(process, &raw, sleeper->tid, &look->facts);
}

static Look *latest_look(ThreadHistory *thread) {
    return thread->last_look.from_ns > thread->first_look.from_ns ? &thread->last_look
                                                                  : &thread->first_look;
}

int process_look_at(ProcessHistory *process, const Sleeper *sleeper, int memory_fd) {
    ThreadHistory *thread = process_find_thread(process, sleeper->tid);
    bool in_syscall = sleeper->syscall >= 0;

    if (thread)
        process_watch_sleeper(process, thread, sleeper);
    if (!thread || !sleeper->ip || memory_fd < 0)
        return -1;

    Look look = {sleeper->seen_ns,
                 .facts = {in_syscall, (uint32_t)sleeper->syscall, 0, sleeper->arguments[0]}};
    look.facts.reason = wait_reason(sleeper->flags | (in_syscall ? EVENT_IN_SYSCALL : 0),
                                    look.facts.syscall, sleeper->arguments, sleeper->sp, false);
    if (look.facts.reason == REASON_LOCK)
        look.facts.waker = find_lock_owner(process, sleeper, memory_fd);
    find_stack(process, sleeper, thread->info.inner_tid, memory_fd, &look);

    /* Without hooks, only the look at attach tells where the thread's first wait was. */
    *(thread->first_look.stack ? &thread->last_look : &thread->first_look) = look;
    return descriptor_of(sleeper, look.facts.reason, memory_fd);
}

void process_name_object(ProcessHistory *process, const SleeperObject *object) {
    ThreadHistory *thread = process_find_thread(process, object->tid);

    if (thread && *object->name && memchr(object->name, '\0', sizeof(object->name)))
        latest_look(thread)->facts.object = chains_add_text(&process->chains, object->name);
}
