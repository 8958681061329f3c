/* A snapshot in memory: copies of what the rings held at one moment. */
#pragma once

#include "daemon/process/tracee.h"
#include "daemon/ring/ring.h"

/* The rings that a session's engines can have for each thread. */
enum { MAX_RINGS = 1, MAX_ENGINES = 4 };

typedef struct RingCopy {
    Buffer bytes; /* Oldest first. */
    bool wrapped; /* Older ones have been overwritten. */
} RingCopy;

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
} ThreadCopy;

typedef ARRAY(ThreadCopy *) ThreadCopies;

/* Appends a copy of `value`, with one reference. NULL without memory. */
ThreadCopy *thread_copies_add(ThreadCopies *copies, const ThreadCopy *value);
void thread_copies_clear(ThreadCopies *copies);
void thread_copy_unref(ThreadCopy *copy);
size_t thread_copy_bytes(const ThreadCopy *copy);

typedef struct Capture {
    ThreadCopies threads;
    void *own[MAX_ENGINES]; /* For each engine, what it has copied besides its threads' rings. */
    Buffer sideband;
    Charge memory;
    uint64_t exec_ns;         /* Of the process's latest exec, or 0. */
    uint64_t history_from_ns; /* Once the history has been taken, where it begins. */

    uint64_t freezing_ns;      /* When the first ring stopped. */
    ClockReading frozen_at;    /* Read once the last had. */
    uint64_t rings_resumed_ns; /* When the threads' rings ran again, */
    uint64_t resumed_ns;       /* and every engine too. */
} Capture;
