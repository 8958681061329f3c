/* A snapshot in memory: copies of what the rings held at one moment. */
#pragma once

#include "daemon/ring/ring.h"
#include "daemon/process/tracee.h"

/* Each thread has a ring for its context switches, and then those of its session's engines. */
enum { SWITCHES_RING = 0, MAX_RINGS = 4, MAX_ENGINES = 4 };

typedef struct RingCopy {
    Buffer bytes; /* Oldest first. */
    bool wrapped; /* Older ones have been overwritten. */
} RingCopy;

/* The time of the oldest of some perf records, or 0 if there are none. */
uint64_t records_first_time(const Buffer *records);

/* Once it is shared, as those of threads that have ended are, it does not change. */
typedef struct ThreadCopy {
    atomic_uint refs;
    pid_t tid;
    pid_t inner_tid;
    TaskName name;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t running_ns;
    bool shrunk;
    RingCopy rings[MAX_RINGS];
    Charge charge; /* While it is kept for a thread that has ended. */

    /* What an engine's look_at_thread() saw as recording began, and after the freeze. */
    Buffer first_look, last_look;
    uint64_t switches; /* How often the thread had left the CPU by then, if an engine asks. */
} ThreadCopy;

typedef ARRAY(ThreadCopy *) ThreadCopies;

/* Appends a copy of `value`, with one reference. NULL without memory. */
ThreadCopy *thread_copies_add(ThreadCopies *copies, const ThreadCopy *value);
void thread_copies_clear(ThreadCopies *copies);
void thread_copy_unref(ThreadCopy *copy);
size_t thread_copy_bytes(const ThreadCopy *copy);

/* Since when a ring of perf records lacks none. */
uint64_t thread_copy_whole_from(const ThreadCopy *copy, unsigned ring);

typedef struct Capture {
    ThreadCopies threads;
    void *own[MAX_ENGINES]; /* For each engine, what it has copied besides its threads' rings. */
    Buffer sideband;
    Charge memory;
    uint64_t exec_ns; /* Of the process's latest exec, or 0. */

    uint64_t freezing_ns;      /* When the first ring stopped. */
    ClockReading frozen_at;    /* Read once the last had. */
    uint64_t rings_resumed_ns; /* When the threads' rings ran again, */
    uint64_t resumed_ns;       /* and every engine too. */
} Capture;
