/*
 * Keeps patch sites to --overhead, by switching off the functions that are hottest and shortest.
 *
 * There are two limits, each a least time for one of a thread's events. One is of CPU time, so that
 * recording adds no more than the budget. The other is of wall time, so that a ring lasts over a
 * second; a budget above the default does without it. A thread that has passed either has its
 * latest events looked at here. They tell which functions made them, and how long those take.
 */
#include "daemon/helper/switcher/switcher.h"

#define RING_LASTS_NS (3 * NS_PER_S / 2) /* Less the burst that a thread is let off. */
#define LONG_CALL_NS (100 * NS_PER_US)   /* A function that takes this on average always stays. */

enum { LEAST_CALLS_SEEN = 16, MOST_NESTING = 1024 };

/* An event costs a reading of the TSC, and a little more for the hook around that. */
static void measure_event(SiteSwitcher *switcher) {
    enum { ROUNDS = 8, READINGS = 256 };
    const double hook_share = 1.3;
    ClockReading first = clock_read_all();
    uint64_t least_ticks = UINT64_MAX;

    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = __builtin_ia32_rdtsc(), end = start;

        for (int i = 0; i < READINGS; i++)
            end = __builtin_ia32_rdtsc();
        least_ticks = MIN(least_ticks, end - start);
    }

    ClockReading last = clock_read_all();
    switcher->ticks_per_ns = (double)(last.tsc - first.tsc) / (double)(last.ns - first.ns + 1);
    switcher->event_ns = hook_share * (double)least_ticks / READINGS / switcher->ticks_per_ns;
}

static uint64_t ring_events(const SiteSwitcher *switcher) {
    return switcher->area.ring_bytes / sizeof(TrailEvent);
}

void budget_begin(SiteSwitcher *switcher) {
    if (switcher->overhead < HUNDRED_PERCENT) {
        measure_event(switcher);
        switcher->event_cpu_ns =
            1 +
            (uint32_t)MIN(switcher->event_ns * (1 + (double)HUNDRED_PERCENT / switcher->overhead),
                          INT32_MAX);
    }
    if (switcher->overhead <= DEFAULT_OVERHEAD)
        switcher->event_wall_ns = (uint32_t)(RING_LASTS_NS / ring_events(switcher));
    switcher->board->event_wall_ns = switcher->event_wall_ns;
    switcher->board->event_cpu_ns = switcher->event_cpu_ns;
}

typedef struct Candidate {
    Module *module;
    PatchedFunction *function;
    double mean_ns;
    double score;
} Candidate;

/* One thread's latest events. */
typedef struct Sample {
    ARRAY(TrailEvent) events; /* Newest first. */
    ARRAY(Candidate) candidates;
    double calls;     /* From patch sites. */
    double calls_off; /* Of those, the ones of functions that have been switched off since. */
} Sample;

static void sample_clear(Sample *sample) {
    ARRAY_FOREACH(candidate, &sample->candidates)
        candidate->function->recent_calls = 0;
    array_clear(&sample->events);
    array_clear(&sample->candidates);
}

/* The thread goes on writing, so some may be torn or overwritten. Their seals show which. */
static int copy_events(const SiteSwitcher *switcher, uint32_t slot, Sample *sample) {
    uint64_t capacity = ring_events(switcher), head = switcher->control->slots[slot].head;
    uint64_t count = MIN(MIN(head, capacity), pace_stride(capacity));
    _cleanup_free_ TrailEvent *copy = calloc(count + 1, sizeof(*copy));

    if (!copy || ARRAY_RESERVE(&sample->events, count) < 0)
        return -ENOMEM;
    for (uint64_t done = 0, part; done < count; done += part) {
        uint64_t place = (head - count + done) % capacity;

        part = MIN(count - done, capacity - place);
        if (pread(switcher->area_fd, copy + done, part * sizeof(*copy),
                  (off_t)(trail_ring_offset(switcher->area.ring_room, slot) +
                          place * sizeof(*copy))) < 0)
            return negative_errno();
    }
    for (uint64_t i = count; i-- > 0;)
        if (trail_is_sealed(&copy[i], head - count + i, (unsigned)__builtin_ctzll(capacity)))
            sample->events.items[sample->events.count++] = copy[i];
    return 0;
}

static int count_call(const SiteSwitcher *switcher, const TrailEvent *call, const TrailEvent *end,
                      bool has_recorded_caller, Sample *sample) {
    Module *module = NULL;
    PatchedFunction *function = modules_find(switcher, trail_address(call->what), &module);

    sample->calls++;
    sample->calls_off += !function || !function->on;
    if (!function || !function->on || !end || end->tsc < call->tsc)
        return 0;

    function->calls++;
    function->ticks += end->tsc - call->tsc;
    function->has_recorded_caller |= has_recorded_caller;
    return function->recent_calls++ > 0
               ? 0
               : ARRAY_PUSH(&sample->candidates, (Candidate){module, function});
}

/* Going back in time, a return comes before its call, and has the same frame address. */
static int count_calls(const SiteSwitcher *switcher, Sample *sample) {
    const TrailEvent *returns[MOST_NESTING];
    size_t depth = 0;

    ARRAY_FOREACH(event, &sample->events) {
        TrailKind kind = trail_kind(event);
        const TrailEvent *end = NULL;

        if (kind != TRAIL_CALL && kind != TRAIL_RETURN)
            continue;
        for (; depth > 0 && returns[depth - 1]->stack <= event->stack; depth--)
            end = returns[depth - 1]->stack == event->stack ? returns[depth - 1] : NULL;
        if (kind == TRAIL_RETURN && depth < MOST_NESTING)
            returns[depth++] = event;
        if (kind == TRAIL_CALL && count_call(switcher, event, end, depth > 0, sample) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int highest_score_first(const void *a, const void *b) {
    return COMPARE(((const Candidate *)b)->score, ((const Candidate *)a)->score);
}

/* Below a microsecond it matters little how short a function is, and much how hot. */
static void rank(const SiteSwitcher *switcher, Sample *sample) {
    ARRAY_FOREACH(candidate, &sample->candidates) {
        const PatchedFunction *function = candidate->function;

        candidate->mean_ns =
            (double)function->ticks / (double)function->calls / switcher->ticks_per_ns;
        candidate->score = function->recent_calls / (candidate->mean_ns + (double)NS_PER_US);
    }
    ARRAY_SORT(&sample->candidates, highest_score_first);
}

/*
 * How many of the sample's calls may stay, if each event has taken `taken_ns` and must take
 * `least_ns`. It aims a quarter below the limit. The cost of an event is only an estimate, which
 * counts for most where there are most, so one round leaves at least a sixteenth.
 */
static double calls_allowed(const SiteSwitcher *switcher, const Sample *sample, uint32_t taken_ns,
                            uint32_t least_ns) {
    double own_ns = (taken_ns - switcher->event_ns) * (double)sample->events.count;

    if (least_ns <= switcher->event_ns)
        return sample->calls;
    return MAX(0.75 * own_ns / (least_ns - switcher->event_ns) / 2, sample->calls / 16);
}

static int switch_off(SiteSwitcher *switcher, const Candidate *candidate) {
    SwitchLog *log = switcher->log;
    uint32_t count = log->count;

    if (count >= MAX_SWITCHED_OFF)
        return error_set(&log->trouble, 0,
                         "the budget is no longer kept, as %d functions are switched off already; "
                         "attach again",
                         MAX_SWITCHED_OFF);

    /* Listed first, in case this worker dies in between. */
    log->switched_off[count] =
        (SwitchedOff){candidate->function->address, clock_ns(RECORDING_CLOCK)};
    log->count = count + 1;
    int r = modules_switch_off(switcher, candidate->module, candidate->function);
    log->switched_off[count].from_ns = clock_ns(RECORDING_CLOCK);
    return r;
}

/* A ring is of little use without the outermost calls, so those give way only to the CPU's limit.
 */
static int review_slot(SiteSwitcher *switcher, uint32_t slot, uint32_t cpu_ns, uint32_t wall_ns) {
    _cleanup_(sample_clear) Sample sample = {0};
    int switched = 0;

    int r = copy_events(switcher, slot, &sample) ?: count_calls(switcher, &sample);
    rank(switcher, &sample);

    double left = sample.calls - sample.calls_off;
    double by_cpu = calls_allowed(switcher, &sample, cpu_ns, switcher->event_cpu_ns);
    double by_ring = calls_allowed(switcher, &sample, wall_ns, switcher->event_wall_ns);
    ARRAY_FOREACH(candidate, &sample.candidates) {
        const PatchedFunction *function = candidate->function;

        if (r < 0 || function->calls < LEAST_CALLS_SEEN || candidate->mean_ns >= LONG_CALL_NS ||
            (left <= by_cpu && (left <= by_ring || !function->has_recorded_caller)))
            continue;
        r = switch_off(switcher, candidate);
        switched += r > 0;
        left -= function->recent_calls;
    }
    return r == -ESRCH ? r : switched;
}

int budget_review(SiteSwitcher *switcher) {
    uint32_t used = switcher->control->header.slots_used;
    int switched = 0;

    for (uint32_t i = 0; switcher->event_cpu_ns && i < MIN(used, TRAIL_SLOTS); i++) {
        TrailSlot *slot = &switcher->control->slots[i];

        /* A look first, as a write would take the slot's cache line from its thread. */
        uint32_t cpu_ns = __atomic_load_n(&slot->hurried_cpu_ns, __ATOMIC_ACQUIRE);
        if (cpu_ns == 0 || slot->session != switcher->area.session)
            continue;
        __atomic_store_n(&slot->hurried_cpu_ns, 0, __ATOMIC_RELAXED);

        int r = review_slot(switcher, i, cpu_ns, slot->hurried_wall_ns);
        if (r < 0)
            return r;
        switched += r;
    }
    return switched;
}
