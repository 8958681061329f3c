#include "daemon/session/trail-threads.h"

#include "common/text.h"

/* Each costs the recording a directory and a file. */
enum { MAX_PARTS = 8192 };

typedef struct Splitter {
    Manifest *manifest;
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
    TrailEvent *events = ring->events.items;
    size_t kept = 0, bad = 0;

    for (size_t i = 0; i <= ring->events.count; i++) {
        bool is_end = i == ring->events.count;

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
    ring->events.count = kept;
}

static uint64_t time_of(const Splitter *splitter, const TrailEvent *event) {
    const Manifest *manifest = splitter->manifest;

    return MIN(tsc_to_ns(&manifest->tsc, event->tsc), manifest->frozen_at.ns);
}

/* `tid` counts only if the events do not tell. */
static int add_part(Splitter *splitter, const TrailEvent *first, const TrailEvent *end,
                    uint64_t tid) {
    if (first == end)
        return 0;

    const TrailEvent *last = end - 1;
    TrailPart part = {
        .events = {(const uint8_t *)first, (size_t)(end - first) * sizeof(*first)},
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
        memcpy(part.name.text, &last[-1].tsc, sizeof(part.name.text) - 1);
    return part.inner_tid > 0 ? ARRAY_PUSH(splitter->parts, part) : 0;
}

static int split_ring(Splitter *splitter, TrailRingCopy *ring) {
    keep_sealed(splitter, ring);
    if (ring->events.count == 0)
        return 0;

    const TrailEvent *first = ring->events.items, *end = first + ring->events.count;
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

static int compare_by_history(const void *a, const void *b) {
    const TrailPart *left = a, *right = b;

    return COMPARE((uintptr_t)left->history, (uintptr_t)right->history)
               ?: COMPARE(left->first_ns, right->first_ns);
}

typedef struct Known {
    pid_t inner_tid;
    const History *history;
} Known;

typedef ARRAY(Known) Knowns;

static int compare_known(const void *a, const void *b) {
    const Known *left = a, *right = b;

    return COMPARE(left->inner_tid, right->inner_tid)
               ?: COMPARE(right->history->end_ns, left->history->end_ns);
}

/* Of the sorted `known`, the first with its tid that did not end before the part began. */
static const History *find_history(const Knowns *known, const TrailPart *part) {
    for (size_t n = ARRAY_COUNT_UP_TO(known, inner_tid, part->inner_tid);
         n > 0 && known->items[n - 1].inner_tid == part->inner_tid; n--)
        if (known->items[n - 1].history->end_ns >= part->first_ns)
            return known->items[n - 1].history;
    return NULL;
}

static int add_unseen(Capture *capture, TrailPart *part) {
    History *history = ARRAY_RESERVE(&capture->histories, 1) < 0 ? NULL : malloc(sizeof(*history));
    if (!history)
        return -ENOMEM;

    *history = (History){
        .refs = 1,
        .tid = part->inner_tid,
        .inner_tid = part->inner_tid,
        .name = part->name,
        .start_ns = part->first_ns,
        .end_ns = part->last_ns,
    };
    part->history = capture->histories.items[capture->histories.count++] = history;
    return 0;
}

static int assign_histories(Capture *capture, TrailParts *parts) {
    _cleanup_(array_clear) Knowns known = {0};

    ARRAY_FOREACH(history, &capture->histories)
        if (ARRAY_PUSH(&known, (Known){(*history)->inner_tid, *history}) < 0)
            return -ENOMEM;
    ARRAY_SORT(&known, compare_known);

    ARRAY_FOREACH(part, parts) {
        part->history = find_history(&known, part);
        if (!part->history && add_unseen(capture, part) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(parts, compare_by_history);
    return 0;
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

static void add_notes(const Capture *capture, const Splitter *splitter) {
    const TrailHeader *header = &capture->trail.header;
    Manifest *manifest = splitter->manifest;

    if (splitter->damaged > 0 || header->magic != TRAIL_AREA_MAGIC ||
        (header->state & ~TRAIL_PAUSED) != capture->trail.area->session)
        strings_add(&manifest->notes,
                    "the program has overwritten libpttrail's memory, so calls are missing");
    else if (capture->exec_ns > tsc_to_ns(&manifest->tsc, header->adopted_tsc) ||
             (capture->exec_ns && !header->adopted_tsc))
        strings_add(
            &manifest->notes,
            "no calls are recorded since the process's exec: the new program lacks libpttrail, or needs a new attach");
    else if (header->threads_refused > 0)
        strings_add(&manifest->notes, "%u of the threads are not recorded: %s",
                    header->threads_refused, explain_refusal(header->refusal));
    else if (splitter->parts->count == 0)
        strings_add(&manifest->notes, "no instrumented code has run since attach");
}

int trail_threads_split(Capture *capture, TrailParts *parts) {
    if (!capture->trail.area)
        return 0;

    uint64_t capacity = capture->trail.area->ring_bytes / sizeof(TrailEvent);
    Splitter splitter = {&capture->manifest, (unsigned)__builtin_ctzll(capacity), parts};
    size_t dropped = 0;

    ARRAY_FOREACH(ring, &capture->trail.rings) {
        if (split_ring(&splitter, ring) < 0)
            return -ENOMEM;
        if (parts->count > MAX_PARTS) {
            ARRAY_SORT(parts, compare_newest_first);
            dropped += TAKE(parts->count, MAX_PARTS) - MAX_PARTS;
        }
    }
    if (dropped > 0)
        strings_add(&capture->manifest.notes, "the %zu threads that ended first are left out",
                    dropped);
    add_notes(capture, &splitter);
    return assign_histories(capture, parts);
}

TrailParts trail_parts_of(const TrailParts *parts, const History *history) {
    size_t end = ARRAY_COUNT_UP_TO(parts, history, history), first = end;

    while (first > 0 && parts->items[first - 1].history == history)
        first--;
    return first < end ? (TrailParts){parts->items + first, end - first} : (TrailParts){0};
}
