/* For stalls.c: learns where each thread rests. A site is the stack of a wait. */
#pragma once

#include "common/hash.h"
#include "proto/stalls.h"

/* What all threads have shown of one site. */
typedef struct WaitSite {
    uint64_t stack;
    uint64_t visits;
    uint64_t timed_visits; /* Those whose own length is known, */
    uint64_t length_bits;  /* and the sum of those lengths' logarithms. */
    WaitReason reason;
    bool is_described;   /* Its reason and depth are known. */
    bool reads_commands; /* On standard input. */
    bool accepts;
    bool is_housekeeping; /* It is in a runtime, and in none of the program's code. */
    bool follows_outer;   /* A thread came here after a wait in the same call further out. */
    uint32_t syscall;
    uint8_t depth;
    UT_hash_handle hh;
} WaitSite;

typedef struct SiteVisits {
    WaitSite *site;
    uint64_t count;
    uint64_t last_ns; /* When the latest began. */
} SiteVisits;

typedef ARRAY(SiteVisits) ThreadSites;

WaitSite *wait_sites_find(WaitSite *sites, uint32_t stack);

/* Adds one thread's waits to the hash table, and lists its own part in them. */
int wait_sites_note(WaitSite **sites, const HistoryEntries *entries, ThreadSites *ret);

/* Adds the counts of `more` to those of `sum`. */
int thread_sites_add(ThreadSites *sum, const ThreadSites *more);

/* Zero for a site that is not among them. */
SiteVisits thread_sites_get(const ThreadSites *visited, uint64_t stack);

/* Sites whose depths differ by no more may be one place in the program. */
enum { NEARBY_FRAMES = 3 };

/* So many visits to its home show how a thread lives. */
enum { TELLING_VISITS = 16 };

/* Once all threads are noted. `last_stack` is that of a wait that has not ended, or 0. */
int rests_choose(const ThreadSites *visited, uint32_t last_stack, Rhythm *ret);
