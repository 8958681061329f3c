/*
 * A thread's watch on the budget. The switcher says how much time each event must take on average,
 * and is woken only by a thread that is faster, so a calm process costs no wake-up at all.
 */
#include <sys/syscall.h>

#include "client/runtime/runtime.h"

/* Programs replace clock_gettime(), to fake the time. */
static uint64_t read_clock(clockid_t clock) {
    struct timespec now = {0};

    syscall(SYS_clock_gettime, clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

void pace_begin(Pace *pace, const TrailSlot *slot) {
    if (runtime.to_file || switchboard_of(runtime.control)->modules_used == 0)
        return;
    if (slot->head == 0)
        *pace = (Pace){.wall_ns = read_clock(CLOCK_MONOTONIC)};
    pace->cpu_head = slot->head;
    pace->cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* A leaky bucket, which lets a burst of so many events pass. Returns whether it has overflowed. */
static bool run_up_debt(uint64_t *debt_ns, uint64_t events, uint64_t taken_ns, uint64_t event_ns,
                        uint64_t burst) {
    uint64_t owed_ns = *debt_ns + events * event_ns;

    owed_ns -= MIN(owed_ns, taken_ns);
    *debt_ns = MIN(owed_ns, burst * event_ns);
    return owed_ns > *debt_ns;
}

static uint32_t average_ns(uint64_t taken_ns, uint64_t events) {
    return (uint32_t)MIN(MAX(taken_ns / MAX(events, 1), 1), UINT32_MAX);
}

void pace_check(Pace *pace, TrailSlot *slot, uint64_t ring_events) {
    const Switchboard *board = switchboard_of(runtime.control);

    if (board->event_cpu_ns == 0)
        return;

    HUSHED;
    Pace before = *pace;
    pace->cpu_head = pace->wall_head = slot->head;
    pace->cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    pace->wall_ns = read_clock(CLOCK_MONOTONIC);

    uint64_t cpu_events = pace->cpu_head - before.cpu_head, cpu_ns = pace->cpu_ns - before.cpu_ns;
    uint64_t wall_events = pace->wall_head - before.wall_head;
    uint64_t wall_ns = pace->wall_ns - before.wall_ns, burst = ring_events / 8;
    bool too_dear = run_up_debt(&pace->cpu_debt_ns, cpu_events, cpu_ns, board->event_cpu_ns, burst);
    bool too_many =
        run_up_debt(&pace->wall_debt_ns, wall_events, wall_ns, board->event_wall_ns, burst);
    if (!too_dear && !too_many)
        return;

    slot->hurried_wall_ns = average_ns(wall_ns, wall_events);
    __atomic_store_n(&slot->hurried_cpu_ns, average_ns(cpu_ns, cpu_events), __ATOMIC_RELEASE);
    ring_doorbell(DOORBELL_BUDGET);
}
