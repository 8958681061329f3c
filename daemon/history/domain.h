/* What the files of this folder share. */
#pragma once

#include "common/hash.h"
#include "common/lock.h"
#include "daemon/bpf/hooks.h"
#include "daemon/history/history.h"
#include "daemon/job/job.h"

/* What a session is charged before its worker has said what it uses. */
#define LEAST_HISTORY_CHARGE (32 * KIB)

/* Of each kind of news that a session has not taken yet. */
#define MAX_QUEUED_BYTES (4 * MIB)

typedef struct DomainKey {
    uint64_t owner, target_uid;
    uint64_t container; /* Its PID namespace. */
    uint64_t hooked;
    Nursery *nursery; /* If it holds a group's newcomers, and not sessions. */
} DomainKey;

typedef struct Domain {
    DomainKey key;
    Histories *histories;
    Credentials owner;
    Employer employer;
    Charge memory;
    HookRings rings;
    uint32_t ring_bytes;
    size_t refs; /* Under `domains_lock`, as is the handle. */
    UT_hash_handle hh;

    pthread_mutex_t call_lock; /* Over the worker. */
    Worker *worker;
    unsigned generation;   /* Of the worker, from 1. */
    Deadline job_deadline; /* That of the job that holds the lock, put aside. */

    /* Under `news_lock`. */
    History *members; /* A hash table by session. */
    struct ring_buffer *news;
    uint64_t clock_offset_ns; /* These two are for the batch of news at hand. */
    unsigned drained;
    int usage_fd, notice_fd; /* -1 once the worker has died. */
    uint64_t shared_bytes;
    uint64_t lost_news;
} Domain;

/* The code that any process of the host maps, while there is a hooked domain. */
typedef struct MappingRings {
    ARRAY(Ring) rings; /* One for each CPU. */
    int epoll_fd;
    sd_event_source *input, *pause;
    Buffer undecided; /* Records that the hooks have yet to judge. */
    History *by_pid;  /* A hash table by hook_key(). */
    uint64_t lost_ns; /* When a ring was last found to have overflowed. */
} MappingRings;

struct Histories {
    const Config *config;
    Hooks *hooks;

    pthread_mutex_t domains_lock; /* Held while a domain is made or ended, which is slow. */
    Domain *domains;
    size_t hooked_domains;

    /* The loop takes this one, so it is never held while blocking. */
    pthread_mutex_t news_lock;
    int epoll_fd; /* The domains' sockets and rings of news, and `kick_fd`. */
    int kick_fd;
    sd_event_source *source;
    History *ready; /* Those that have news, and a listener. */
    Nursery *nurseries;
    MappingRings mappings;
};

struct History {
    uint64_t session;
    Domain *domain;
    const Tracee *tracee;
    HistorySettings settings;
    HistoryNeeds needs;
    HookProcess *hooked; /* Or NULL. */
    Newcomer *newcomer;  /* Whose past it is to take over, until it starts. */
    bool sees_kernel;    /* Its perf events may fire there. */
    bool wants_news;
    Charge threads;
    _Atomic uint64_t exit_ns;

    /* Under the domain's `call_lock`. */
    unsigned generation;   /* Of the worker that knows it, or 0. */
    uint64_t restarted_ns; /* When a worker last took it over from one that was lost. */
    ThreadFeed *feeds;

    /* Under `news_lock`. */
    Charge memory;
    bool memory_is_fixed;
    uint64_t allowance_bytes;
    uint64_t stall_ns, told_stall_ns; /* What is wanted, and what the worker has heard. */
    HistoryUsage usage;
    uint64_t lost_by_earlier_workers;
    HistoryNews news;
    History *heir; /* A newcomer's news go there, while it is being adopted. */
    uint64_t lost_news, drained_ns;
    HistoryListener *listener;
    void *context;
    History *ready_prev, *ready_next;
    uint64_t pid_key, mappings_checked_ns;
    UT_hash_handle by_pid;
    UT_hash_handle hh;
};

struct Newcomer {
    History history;
    Nursery *nursery;
    Newcomer *prev, *next;

    /* Under `news_lock`. Once it is released, its children keep it for its mappings. */
    unsigned refs;
    Newcomer *parent;
    unsigned generations;
    pid_t ancestor_pid;
    uint64_t born_ns, forked_ns; /* As in NewcomerStatus. */
    bool came_by_exec;
    TaskName name;
    Buffer records; /* For hook_records_next(). */
    size_t charged_bytes;
    bool has_stacks;
    bool is_adopted; /* Its HookProcess is a session's. */
    bool has_handed_over;
};

/* nursery.c */

/* The two steps of an adoption. Between them, the worker must be told to await the records. */
int newcomer_adopt(Newcomer *newcomer, History *heir, const HookProcess *settings, Error *error);
int newcomer_hand_over(Newcomer *newcomer, History *heir, Buffer *ret_records);

const HookProcess *nursery_model(const Nursery *nursery);

/* Under `news_lock`. */
void nursery_note_birth(Domain *domain, const HookNews *birth);
void nurseries_drain_news(Histories *histories);

/* domain.c */

/* Finds or makes the history's domain. -EOPNOTSUPP if it is to be `hooked`, and cannot. */
int domain_join(Histories *histories, History *history, bool hooked, Error *error);
int domain_for_nursery(Histories *histories, const Employer *employer, Nursery *nursery,
                       const uint32_t sizes[DOMAIN_RINGS], Domain **ret, Error *error);
void domain_unref(Domain *domain);

/*
 * Calls to the worker are made within a scope that begins with this. They have a deadline of their
 * own, as a job that has used up its time on a stalled file must not cost the domain its history.
 */
#define DOMAIN_CALL_SCOPE(domain) \
    _cleanup_(domain_end_callsp) Domain *calling_ _unused_ = domain_begin_calls(domain)

Domain *domain_begin_calls(Domain *domain);
void domain_end_calls(Domain *domain);
DEFINE_CLEANUP(Domain *, domain_end_calls)

/* Starts a worker unless one is alive. */
int domain_ensure_worker(Domain *domain, Error *error);

/* history.c */

/* -EOPNOTSUPP if a setting or the needs rule the hooks out. */
int histories_check_hooks(const Histories *histories, const HistoryNeeds *needs, Error *error);

/* All but what is the process's own. */
HookProcess hook_settings(const Domain *domain, const HistoryNeeds *needs);

/* The rest of it is called within that scope. */

/* Has a live worker know the session. */
int history_ensure_known(History *history, Error *error);

/* Without a main thread that has exited. */
int history_list_threads(const History *history, Tids *tids, Error *error);

/* code.c, likewise */
int history_send_code(History *history, const CodeMap *map, uint64_t known_ns, Error *error);

/* runtime.c, likewise */
int history_start_runtime(History *history, Error *error);

/* What a history worker is sent, to look at a process whose threads are blocked. */
typedef struct Sleepers {
    TitleArea title;
    Attachment threads; /* A Sleeper for each, and a descriptor for their memory. */
} Sleepers;

static inline void sleepers_clear(Sleepers *sleepers) {
    attachment_clear(&sleepers->threads);
}

/* sleepers.c. Only the last is called within that scope. */
int history_open_memory(const History *history); /* -1 if it cannot or may not be read. */
int sleepers_check_right(const Tracee *tracee, Error *error);
int sleepers_find(const History *history, const Tids *tids, Sleepers *ret, Error *error);
int sleepers_send(History *history, const Sleepers *sleepers, Attachment *ret_objects,
                  Error *error);

/* death.c. The worker has found that this thread, unless 0, has panicked. */
void death_note_panic(ManifestDeath *death, pid_t tid);

/* descriptors.c. Blocks. Names each as the hooks would, or leaves its name empty. */
void descriptors_name(const Target *target, SleeperObjects *objects);

/* perf-events.c, likewise */
int perf_events_check(History *history, Strings *notes, Error *error);
int thread_feeds_hand_over_again(const History *history, Error *error);

/* news.c, which takes `news_lock` itself */

int news_watch_ring(Domain *domain);

/* Takes them over, in the place of the last worker's. */
int news_watch_worker(Domain *domain, int usage_fd, int notice_fd);
bool news_worker_has_died(Domain *domain);
void news_forget_domain(Domain *domain);

/* A worker has just come to know the session, and has heard nothing else of it. */
void news_note_introduction(History *history);

int news_add_member(History *history);
void news_remove_member(History *history);

/* These need the lock held. */
int news_add_member_locked(History *history);
void news_remove_member_locked(History *history);
void news_drain_ring(Domain *domain);
void news_mark_ready(History *history);
void news_note_loss(History *history, uint64_t from_ns);
void news_ask_for_code(History *history, uint64_t from_ns);
bool news_notify_worker(const History *history, HistoryNotice *notice);

/* mapping-rings.c */

int mapping_rings_init(Histories *histories, sd_event *event);
void mapping_rings_clear(MappingRings *mappings);

/* Under `domains_lock`. -EOPNOTSUPP if the kernel refuses. */
int mapping_rings_start(Histories *histories, Error *error);
void mapping_rings_stop(Histories *histories);

/* The rest is under `news_lock`. */
int mapping_rings_add_member(History *history);
void mapping_rings_remove_member(History *history);
History *mapping_rings_find_member(const MappingRings *mappings, uint64_t key);

/* Passes each new mapping on to the sessions of its process. Returns whether there was any. */
bool mapping_rings_drain(Histories *histories);

/* Has the session read its mappings anew if a ring has overflowed since the last call. */
void mapping_rings_check_whole(History *history);

/* goroutines.c. Within a DOMAIN_CALL_SCOPE. The caller checks the right before and after. */
int goroutines_send_look(History *history, GoroutineLook look, int memory_fd, Error *error);
