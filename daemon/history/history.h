/*
 * Every session has a history: its threads' waits and, with the sample engine, their CPU samples.
 *
 *     the shared hooks (daemon/bpf/hooks.h), or else perf events on each thread
 *         -> a ring -> a history worker (daemon/helper/history/) -> a file in each recording
 *
 * The daemon sets that up and never reads a stack. Sessions with the same owner, target uid and
 * container form a domain, which has one ring and one worker, so that neither a flood nor a flaw
 * crosses those lines. A worker that dies or hangs is replaced, and a gap says what went with it.
 */
#pragma once

#include <systemd/sd-event.h>

#include "common/cursor.h"
#include "daemon/base/config.h"
#include "daemon/bpf/hook-maps.h"
#include "daemon/process/visit.h"
#include "daemon/ring/ring.h"
#include "proto/history-worker.h"

typedef struct Histories Histories;
typedef struct Newcomer Newcomer;
typedef struct Nursery Nursery;

int histories_new(sd_event *event, const Config *config, Histories **ret);
void histories_free(Histories *histories);

/* Blocks. So that no attach has to wait for the verifier. A failure is told when they are needed.
 */
void histories_load_hooks(Histories *histories);

/* Blocks. Whether the hooks can be had. `detail` says what they give, or why not and the cost. */
int histories_probe(Histories *histories, Error *detail);

/* Blocks. 1 if perf events can sample in the kernel too, and 0 if they have these limits. */
int history_probe_sampling(Error *error);

#define USER_ONLY_LIMITS                                                                        \
    "without root, time inside system calls is not sampled, and the stacks of blocked threads " \
    "are known only at attach and at a snapshot"

/* -EACCES, with the setting, if this user's workers may not read a process's memory. */
int histories_check_reading(const Histories *histories, uid_t owner, Error *error);

/* What the session's engines ask of its history. */
typedef struct HistoryNeeds {
    uint32_t flags; /* HistoryFlags */
    SampleSettings sample;
    bool limits_stacks; /* To `sample.stack_bytes`, even where more could be copied. */
    uint64_t least_memory_bytes;
} HistoryNeeds;

/* With few samples, and with copies of the stack that suit unwinding by CFI. */
HistoryNeeds history_least_needs(void);

/* On the loop. */
uint64_t history_length_ns(const AttachRequest *request);
int history_check_request(const AttachRequest *request, Error *error);

/*
 * The rest of this group blocks. This one gives the tracee its `history`, which is not started. If
 * `newcomer` is not NULL, the history begins with that one's past, unless it must do without hooks.
 */
int history_open(Histories *histories, Tracee *tracee, const HistoryNeeds *needs, size_t threads,
                 Newcomer *newcomer, Strings *notes, Error *error);

/* The owner's right to the process must have been checked just before. */
int history_start(History *history, Error *error);
void history_close(History *history);

/* Its children become the nursery's newcomers, if that is for a tree of processes. */
void history_follow_children(History *history, const Nursery *nursery);

/*
 * Gives the worker the code map, which lacks no mapping from before `known_ns`, and those of its
 * binaries that are in the store. Starts a new worker if need be.
 */
int history_update_code(History *history, const CodeMap *map, uint64_t known_ns, Error *error);

/* Has the worker read the stacks of those threads that are blocked. */
int history_look_at(History *history, const Tids *tids, Error *error);

/* Has it note where goroutines are parked. The look's session and rights are filled in here. */
int history_look_at_goroutines(History *history, GoroutineLook look, Error *error);

typedef ARRAY(HistoryThread) HistoryThreads;

/* Adds HISTORY_FILE and all that the manifest says of it. A failed worker costs only the file. */
int history_add_to_draft(History *history, Visit *visit, uint64_t frozen_ns, Draft *draft,
                         HistoryThreads *ret, Error *error);

/* Without hooks, each thread needs perf events. These block too. */

typedef struct ThreadFeed ThreadFeed;

bool history_is_hooked(const History *history);

/* Disabled. */
int thread_feed_open(History *history, const RingRequest *request, ThreadFeed **ret, Error *error);
int thread_feed_last_fd(const ThreadFeed *feed);
void thread_feed_enable(const ThreadFeed *feed);
void thread_feed_hand_over(ThreadFeed *feed, const HistoryThread *thread);
void thread_feed_close(ThreadFeed *feed);

/* The rest does not block. */

/* Called on the loop when history_take_news() has something. NULL ends that. */
typedef void HistoryListener(void *context);
void history_listen(History *history, HistoryListener *listener, void *context);

/* Times are on RECORDING_CLOCK. */
typedef struct HistoryNews {
    ARRAY(HookNews) tasks;
    Buffer mappings; /* Each is a PERF_RECORD_MMAP2. */
    ARRAY(HistoryStall) stalls;
    Tids silent;             /* The worker needs history_look_at() for these. */
    uint64_t lost_from_ns;   /* Unless 0, some since then are missing. */
    uint64_t unseen_from_ns; /* Unless 0, the worker needs history_update_code(). */
} HistoryNews;

HistoryNews history_take_news(History *history);
void history_news_clear(HistoryNews *news);

/* Has the news tell of stalls that last this long. 0 ends that. */
void history_watch_stalls(History *history, uint64_t length_ns);

/* From a status as wait() gives it. */
ManifestDeath death_of_status(int status);

/* Once the process has exited. Zero without hooks. The caller clears it. */
ManifestDeath history_death(const History *history);

/* When it began. For an adopted one, that is before its session did. */
uint64_t history_start_ns(const History *history);

/* From then on, it does not age. */
void history_note_exit(History *history, uint64_t exit_ns);

typedef struct HistoryStatus {
    uint32_t threads; /* Only with hooks. */
    uint64_t memory_bytes;
    uint64_t whole_from_ns;
    uint64_t lost_events;
} HistoryStatus;

HistoryStatus history_status(History *history);

/* With hooks: whether the process then ran a program that its owner may not see. */
bool history_was_hidden(const History *history, uint64_t time_ns);
