/* One recorded thread, and the copies that are taken of its rings. */
#pragma once

#include <stdatomic.h>
#include <systemd/sd-event.h>

#include "daemon/access/target.h"
#include "daemon/engine/trail.h"

typedef struct Session Session;
typedef struct Thread Thread;

struct Thread {
    Session *session;
    pid_t tid;
    uint64_t start_ns;
    pid_t inner_tid;
    Charge charge;
    Ring sideband; /* Its own event, as a disabled one gets no records. */
    Ring rings[STREAM_COUNT];

    /* The loop's alone: jobs leave these be. */
    sd_event_source *source;
    TaskName name;
    uint64_t end_ns; /* 0 while it runs. */
    bool wants_sleeper;
    Buffer asleep; /* Where it slept when its recording began, as a RECORD_ASLEEP. */
};

typedef ARRAY(Thread *) Threads;

/* Opens the thread's rings, disabled, and confirms that they are this thread's and permitted. */
int thread_open(Session *session, const RingRequest *request, Thread **ret, Error *error);

/* What a copy of its rings can take. */
uint64_t thread_ring_bytes(const Thread *thread);

void thread_enable(Thread *thread);

/* Blocks. The loop must have dropped `source`. */
void thread_free(Thread *thread);
void threads_clear(Threads *threads);
DEFINE_CLEANUP(Thread *, thread_free)

/* What a thread's rings held at one moment. Once shared, it does not change. */
typedef struct History {
    atomic_uint refs;
    pid_t tid;
    pid_t inner_tid;
    TaskName name;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t running_ns;
    uint64_t switches; /* target_count_switches() just before the freeze, for sleepers. */
    bool shrunk;
    Buffer streams[STREAM_COUNT];
    bool wrapped[STREAM_COUNT];
    Buffer asleep;
    Charge charge; /* Once it is retired. */
} History;

typedef ARRAY(History *) Histories;

History *history_ref(History *history);
void history_unref(History *history);
void histories_clear(Histories *histories);

size_t history_bytes(const History *history);

/* The time of a stream's oldest record, or 0 if it has none. Not for STREAM_PT. */
uint64_t history_first_time(const History *history, Stream stream);

typedef struct Freeze {
    ClockReading at; /* Read once every ring has stopped. */
    uint64_t from_ns;
    uint64_t to_ns;      /* When the kernel's rings had resumed, */
    uint64_t resumed_ns; /* and the trail's too. */
} Freeze;

/*
 * Blocks. Freezes all the threads' rings so that they show one moment, copies them, and resumes.
 * Appends one History for each thread, in order. The trail's rings share the moment.
 *
 * The pause is shortest if the memory for the copies is made ready first. An `urgent` capture
 * freezes first instead, as the rings are overwriting what it is for.
 */
int threads_capture(const Threads *threads, TrailCopy *trail, Histories *histories, bool urgent,
                    Freeze *ret_freeze);

/* On the loop: adds to a fresh History what only the loop knows of its thread. */
void history_complete(History *history, const Thread *thread);
