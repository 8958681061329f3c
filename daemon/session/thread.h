/* A session's threads, if each needs perf events, and the copying of their rings. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/engine/engine.h"
#include "daemon/job/job.h"

typedef struct Session Session;

typedef struct Thread {
    pid_t tid;
    pid_t inner_tid;
    uint64_t start_ns;
    Charge charge;
    Ring sideband; /* Its own event, as a disabled one gets no records. */
    Ring rings[MAX_RINGS];
    ThreadFeed *feed; /* Unless the history has hooks. */

    /* The loop's alone: jobs leave these be. */
    Session *session;
    sd_event_source *source;
    TaskName name;
    uint64_t end_ns; /* 0 while it runs. */
    bool wants_look;
} Thread;

typedef ARRAY(Thread *) Threads;

typedef struct Birth {
    pid_t tid;
    uint64_t time_ns;
} Birth;

typedef ARRAY(Birth) Births;

typedef struct ThreadTable {
    Lane lane;
    Threads open; /* The loop changes this only between the lane's jobs, so those may read it. */

    /* The loop's alone. */
    bool scan_queued;
    bool need_tuning;
    size_t most_open;
    ThreadCopies ended; /* Oldest first. */
    Tids skipped;       /* Could not be recorded. They are tried again when a thread ends. */
    Births births;
    Tally too_brief;
    Tally evicted;
} ThreadTable;

/* Opens the thread's rings, disabled, and confirms that they are this thread's and permitted. */
int thread_open(const Tracee *tracee, const RingRequest *request, uint64_t feed_share_bytes,
                Thread **ret, Error *error);
int thread_last_fd(const Thread *thread);

/* Blocks. Enables the rings, unless an exec will. The history must have started. */
void thread_start(Thread *thread, bool at_exec);

/* These block. The loop must have dropped each `source`. */
void thread_free(Thread *thread);
void threads_clear(Threads *threads);
void thread_table_clear(ThreadTable *table);

/*
 * Blocks. Freezes the threads' rings and these engines so that they show one moment, copies them,
 * and resumes. The capture gets one ThreadCopy for each thread, in order.
 *
 * The pause is shortest if the memory for the copies is made ready first. An `urgent` capture
 * freezes first instead, as the rings are overwriting what it is for.
 */
int threads_capture(const Threads *threads, const Tracee *tracee, const Engines *engines,
                    bool urgent, Capture *capture, Error *error);

/* Adds to a fresh copy what only the loop knows of its thread. */
void thread_complete_copy(const Thread *thread, ThreadCopy *copy);
