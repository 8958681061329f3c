/*
 * Pairs a function's entries with its ends, by where each call's return address lies. That is
 * right under recursion, and for a call that ends in another function or another thread.
 */
#pragma once

#include "common/hash.h"
#include "daemon/probe/probe.h"

typedef struct CallKey {
    uint64_t goroutine;
    uint64_t slot; /* The return address's place, less the stack's base in Go. */
} CallKey;

typedef struct OpenCall {
    CallKey key;
    ProbeHit entry;

    /*
     * Since when the call is known to be under way with all of its ends probed, or UINT64_MAX.
     * Before that it may have ended unseen, and what looks like its end may be another call's.
     */
    uint64_t sure_from_ns;
    bool settled; /* It is not to be waited for: it has been reported, or may be over unseen. */
    bool reported;
    bool hung; /* It was reported before its end. */
    UT_hash_handle hh;
} OpenCall;

typedef void SlowCallHandler(void *context, const ProbeHit *entry, uint64_t end_ns);

/* Start with all but the last member. */
typedef struct Calls {
    uint64_t threshold_ns;
    SlowCallHandler *on_slow;
    SlowCallHandler *on_late_end; /* Of a call that has hung. */
    void *context;
    OpenCall *open; /* Oldest first. */
} Calls;

/* Of slow calls inside one another, only the outermost is handed over. */
void calls_take(Calls *calls, const ProbeHit *hit);

/* The oldest that is not settled, or NULL. */
OpenCall *calls_oldest(const Calls *calls);

/* The call that began with this hit, if it is still open. */
OpenCall *calls_find(const Calls *calls, const ProbeHit *entry);

bool calls_is_slow(const Calls *calls, const OpenCall *call, uint64_t now);

/* The call has been reported as hung, which covers the slow calls inside it. */
void calls_mark_hung(Calls *calls, OpenCall *call, uint64_t now);

void calls_forget_all(Calls *calls);
