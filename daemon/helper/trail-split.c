/* Checks the copied trail rings, and sorts their events out by thread. */
#include "daemon/helper/trail-area.h"

typedef struct Splitter {
    const TrailAccess *trail;
    const TrailSplitRequest *request;
    unsigned order;
    TrailParts *parts;
    uint64_t damaged;
} Splitter;

/*
 * Drops what is not sealed. One such event is one that was being written, and says nothing of any
 * loss. A run of them is the process's own doing, and becomes a gap.
 */
static void keep_sealed(Splitter *splitter, TrailRingCopy *ring) {
    enum { LONGEST_UNFINISHED = 2 };
    TrailEvent *events = ring->events;
    size_t kept = 0, bad = 0;

    for (size_t i = 0; i <= ring->count; i++) {
        bool is_end = i == ring->count;

        if (!is_end && !trail_is_sealed(&events[i], ring->first_index + i, splitter->order)) {
            bad++;
            continue;
        }
        if (bad > LONGEST_UNFINISHED) {
            splitter->damaged += bad;
            if (kept > 0 && trail_kind(&events[kept - 1]) != TRAIL_THREAD_NAME) {
                events[kept] =
                    (TrailEvent){trail_what(TRAIL_LOST, TRAIL_LOSS_DAMAGE), events[kept - 1].tsc};
                kept++;
            }
        }
        bad = 0;
        if (!is_end)
            events[kept++] = events[i];
    }
    ring->count = kept;
}

static uint64_t time_of(const Splitter *splitter, const TrailEvent *event) {
    return MIN(tsc_to_ns(&splitter->request->tsc, event->tsc), splitter->request->frozen_ns);
}

/* `tid` counts only if the events do not tell. */
static int add_part(Splitter *splitter, const TrailEvent *first, const TrailEvent *end,
                    uint64_t tid) {
    if (first == end)
        return 0;

    const TrailEvent *last = end - 1;
    TrailPart part = {
        .events = {(uint64_t)((const uint8_t *)first - splitter->trail->memory),
                   (size_t)(end - first) * sizeof(*first)},
        .wrapped = trail_kind(first) != TRAIL_THREAD_BEGIN,
        .ended = trail_kind(last) == TRAIL_THREAD_END,
        .last_ns = time_of(splitter, last),
    };
    part.first_ns = MIN(time_of(splitter, first), part.last_ns);
    part.inner_tid = (pid_t)((!part.wrapped ? first->what
                              : part.ended  ? last->what
                                            : tid) &
                             INT32_MAX);
    if (last > first && trail_kind(last - 1) == TRAIL_THREAD_NAME)
        memcpy(part.name, &last[-1].tsc, sizeof(part.name) - 1);
    return part.inner_tid > 0 ? ARRAY_PUSH(splitter->parts, part) : 0;
}

static int split_ring(Splitter *splitter, TrailRingCopy *ring) {
    keep_sealed(splitter, ring);
    if (ring->count == 0)
        return 0;

    const TrailEvent *first = ring->events, *end = first + ring->count;
    if (trail_kind(first) == TRAIL_THREAD_NAME)
        first++;
    if (first < end && trail_kind(end - 1) == TRAIL_THREAD_NAME)
        end--;

    for (const TrailEvent *at = first; at < end; at++)
        if (trail_kind(at) == TRAIL_THREAD_BEGIN &&
            add_part(splitter, TAKE(first, at), at, at->stack) < 0)
            return -ENOMEM;
    return add_part(splitter, first, end, (uint64_t)ring->tid);
}

static int compare_newest_first(const void *a, const void *b) {
    const TrailPart *left = a, *right = b;

    return COMPARE(left->ended, right->ended) ?: COMPARE(right->last_ns, left->last_ns);
}

static const char *explain_refusal(uint32_t code) {
    switch (code) {
    case EBADF:
        return "the program has closed libpttrail's descriptor";
    case ENOSPC:
        return "libpttrail has no more rings";
    case EINVAL:
        return "the program has overwritten libpttrail's memory";
    default:
        return "the program could not map a ring";
    }
}

static void explain_missing_calls(const Splitter *splitter, Error *note) {
    const TrailHeader *header = &splitter->trail->header;
    uint64_t exec_ns = splitter->request->exec_ns;

    if (splitter->damaged > 0 || header->magic != TRAIL_AREA_MAGIC ||
        (header->state & ~TRAIL_PAUSED) != splitter->trail->area.session)
        error_format(note, 0,
                     "the program has overwritten libpttrail's memory, so calls are missing");
    else if (exec_ns > tsc_to_ns(&splitter->request->tsc, header->adopted_tsc) ||
             (exec_ns && !header->adopted_tsc))
        error_format(note, 0,
                     "no calls are recorded since the process's exec: the new program lacks "
                     "libpttrail, or needs a new attach");
    else if (header->threads_refused > 0)
        error_format(note, 0, "%u of the threads are not recorded: %s", header->threads_refused,
                     explain_refusal(header->refusal));
    else if (splitter->trail->modules_missed > 0)
        error_format(note, 0, "some code ran before its patch sites were on, so calls are missing");
    else if (splitter->parts->count == 0)
        error_format(note, 0, "no instrumented code has run since attach");
}

int trail_split(TrailAccess *trail, const TrailSplitRequest *request, TrailParts *parts,
                TrailSplitReply *ret) {
    uint64_t capacity = trail->area.ring_bytes / sizeof(TrailEvent);
    Splitter splitter = {trail, request, (unsigned)__builtin_ctzll(capacity), parts};

    *ret = (TrailSplitReply){trail->names};
    ARRAY_FOREACH(ring, &trail->rings) {
        if (split_ring(&splitter, ring) < 0)
            return -ENOMEM;
        if (parts->count > TRAIL_MAX_PARTS) {
            ARRAY_SORT(parts, compare_newest_first);
            ret->dropped_parts += TAKE(parts->count, TRAIL_MAX_PARTS) - TRAIL_MAX_PARTS;
        }
    }
    explain_missing_calls(&splitter, &ret->note);
    return 0;
}
