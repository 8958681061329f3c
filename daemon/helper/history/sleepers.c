/* The stacks of threads that are blocked now, read from their memory without stopping them. */
#include "common/clock.h"
#include "daemon/helper/history/process.h"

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

void process_look_at(ProcessHistory *process, const Sleeper *sleeper, int memory_fd) {
    ThreadHistory *thread = process_find_thread(process, sleeper->tid);
    _cleanup_(raw_stack_clear) RawStack raw = {
        REGISTER_BIT(REGISTER_IP) | REGISTER_BIT(REGISTER_SP) |
            (sleeper->bp ? REGISTER_BIT(REGISTER_BP) : 0),
        {[REGISTER_BP] = sleeper->bp, [REGISTER_SP] = sleeper->sp, [REGISTER_IP] = sleeper->ip},
    };
    Look look = {sleeper->seen_ns, .facts = {sleeper->syscall >= 0, (uint32_t)sleeper->syscall, 0,
                                             sleeper->argument}};

    if (!thread)
        return;

    /* The stack holds still, so it can be read on for as long as that finds more frames. */
    size_t frames = 0;
    for (size_t size = FIRST_READ_BYTES; size <= MOST_READ_BYTES; size *= 8) {
        bool has_more = read_stack(&raw, size, memory_fd);

        look.to_ns = clock_ns(RECORDING_CLOCK);
        look.stack = process_add_stack(process, NULL, &raw, sleeper->seen_ns);
        size_t found = process->backtrace.frames.count;
        if (!has_more || !look.stack || process->backtrace.complete ||
            (TAKE(frames, found) == found && size > 64 * KIB))
            break;
    }

    /* Without hooks, only the look at attach tells where the thread's first wait was. */
    *(thread->first_look.stack ? &thread->last_look : &thread->first_look) = look;
}
