/* Adds slices up: time per function, per thread, per place of waiting and per cause of loss. */
#pragma once

#include "client/report/coverage.h"
#include "client/report/histogram.h"
#include "client/timeline/slice.h"
#include "client/trace/history.h"
#include "common/hash.h"

/* The parts of some time that are not known to be CPU time. */
typedef struct Away {
    uint64_t off_cpu_ns; /* Blocked or preempted. */
    uint64_t unknown_ns;
} Away;

static inline uint64_t cpu_time_in(uint64_t total_ns, Away away) {
    return total_ns - away.off_cpu_ns - away.unknown_ns;
}

/* What a running count has gained. */
static inline Away away_since(Away now, Away before) {
    return (Away){now.off_cpu_ns - before.off_cpu_ns, now.unknown_ns - before.unknown_ns};
}

static inline void away_add(Away *sum, Away more) {
    sum->off_cpu_ns += more.off_cpu_ns;
    sum->unknown_ns += more.unknown_ns;
}

/* What a symbol's name and file say about it. Each wait asks this of its whole stack. */
typedef struct Traits {
    bool is_blocked;
    bool is_off_cpu;
    bool is_unknown;
    bool is_go_idling;
    bool is_in_c_library;
    bool is_c_library_helper;
} Traits;

typedef struct FunctionTotals {
    const Symbol *symbol;
    Traits traits;
    uint64_t slices;
    uint64_t calls;    /* Slices that began with a call or a jump. */
    uint64_t samples;  /* Those in which it was the innermost frame. */
    uint64_t total_ns; /* With all that it called. Recursion counts once. */
    Away away;         /* Of total_ns. */
    uint64_t self_ns;
    uint64_t max_ns;     /* Its longest stay, which no total is. */
    Histogram durations; /* Of its calls. */
    uint32_t open;       /* How often it is on the stack now. */
    uint32_t depth;      /* Of its latest slice. */

    /* Time blocked in it, or in the C library on its behalf: of the one thread that had most. */
    uint64_t waited_ns;
    uint64_t track_waited_ns;
    size_t waiting_track;
} FunctionTotals;

/* The innermost frames of a stack that left the CPU, from the inside out, padded with NULL. */
enum { WAIT_FRAMES = 8 };
typedef struct WaitPlace {
    const Symbol *state;
    const Symbol *frames[WAIT_FRAMES];
} WaitPlace;

typedef struct WaitTotals {
    WaitPlace place;
    uint64_t count;
    uint64_t total_ns;
    ARRAY(pid_t) tids;
    uint64_t longest_ns; /* Of those that the history describes, */
    WaitFacts facts;     /* and what it says of that one. */
    UT_hash_handle hh;
} WaitTotals;

enum { SLOWEST_CALLS = 5, PATH_FRAMES = 32 };

/*
 * A call that was slow in its own right: no one call inside it took more than half of its time.
 * Its callers were at least as slow, but only by waiting for it.
 */
typedef struct SlowCall {
    const TraceThread *thread;
    uint64_t start_ns;
    uint64_t duration_ns;
    Away away;
    size_t depth;                    /* How many frames lie around it. */
    const Symbol *path[PATH_FRAMES]; /* Itself and the innermost of those, padded with NULL. */
} SlowCall;

/* Engines see the same time in different ways, so their figures are never added together. */
typedef struct EngineTotals {
    const char *name;
    TimeQuality time_quality;
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t cpu_ns;
    uint64_t unknown_ns;
    ARRAY(FunctionTotals) functions; /* By symbol; once finished, by self time. */
    WaitTotals *waits;               /* A hash table; once finished, longest first. */
    SlowCall slowest[SLOWEST_CALLS]; /* Slowest first, one for a function. Those unused are zero. */
} EngineTotals;

typedef struct TrackTotals {
    Track track;
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t total_ns;
    Away away;        /* Of total_ns. */
    uint64_t lost_ns; /* The gaps between sampled stacks, which total_ns lacks. */
    uint64_t slices;
    uint32_t max_depth;
} TrackTotals;

static inline uint64_t track_unknown_ns(const TrackTotals *track) {
    return track->away.unknown_ns + track->lost_ns;
}

typedef struct OpenSlice {
    const Symbol *symbol;
    uint64_t start_ns;
    uint64_t children_ns;
    Away away_before; /* The track's, when the slice began. */
    uint64_t longest_callee_ns;
    SliceEvidence evidence;

    /* A slice that is made of totals is no single stay, though a wait directly in it is one. */
    bool is_total;             /* It is a total's state, or the function that such a wait was in. */
    uint64_t longest_total_ns; /* Of its callees that were made of totals. */
    uint64_t longest_inner_stay_ns;
    uint64_t wait_start_ns;
    uint64_t longest_wait_ns;
} OpenSlice;

typedef struct Profile {
    SliceSink sink;
    const Trace *trace; /* If it is set, waits get their facts. */
    ARRAY(EngineTotals) engines;
    ARRAY(TrackTotals) tracks;
    GapCauses gaps;
    uint64_t gap_count;

    EngineTotals *engine;
    TrackTotals *track;
    HistoryReader history; /* The track's. */
    ARRAY(OpenSlice) stack;
    uint64_t waits_in_total;  /* For the state that is open, if that is a total. */
    uint64_t folded_until_ns; /* The end of the track's latest folded total, or 0. */
} Profile;

void profile_init(Profile *profile);
void profile_clear(Profile *profile);

bool symbol_is_off_cpu(const Symbol *symbol);
bool symbol_is_unknown(const Symbol *symbol);

/* Where Go keeps a thread that has no goroutine to run. Waits in there hold nobody up. */
bool symbol_is_go_idling(const Symbol *symbol);

static inline bool evidence_is_call(SliceEvidence evidence) {
    return evidence == SEEN_CALL || evidence == SEEN_JUMP;
}
