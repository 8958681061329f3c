/* What history.bpf.c shares with the daemon alone. */
#pragma once

#include "proto/history-events.h"

enum {
    /* A process can have two sessions: root's, and its own user's. */
    SEAT_USER = 0,
    SEAT_ROOT = 1,
    SEATS,

    FILTER_BUCKETS = 1 << 16,
    MAX_OWNERS = 4096,

    /* Newcomers are the processes that the hooks have taken up for a group, and that have no
     * session yet. One user can have a quarter, and all users together three. */
    MAX_NEWCOMERS = 4096,
};

/* For what the daemon's loop reads while another of its threads may write it. */
#ifdef __bpf__
typedef __u32 SharedU32;
#else
typedef _Atomic __u32 SharedU32;
#endif

/* The key of a process, or of a thread. */
static inline __u32 hook_key(__s32 id, __u32 seat) {
    return (__u32)id * SEATS + seat;
}

/* What the hooks have seen that may explain how a process ended. Times are 0 for none. */
typedef struct HookDeath {
    __s32 status; /* As wait() gives it, once the process has ended. */
    __u32 by_oom_killer;

    /* The latest signal that another process sent. */
    __s32 sent_signal;
    Waker sender;
    char sender_name[TASK_NAME_BYTES];

    __s32 ending_tid;  /* The first thread that took a fatal signal, or called exit(). */
    __u32 ending_mark; /* MARK_SIGNAL or MARK_EXIT */
    __s32 fault_tid;
    HookFault fault; /* One that its thread was still handling when it ended the process. */
} HookDeath;

/* What /proc would tell of a newcomer, which may be gone before the daemon can look. */
typedef struct HookIdentity {
    __s32 inner_pid, parent_pid;
    __u32 uid;
    __u32 pid_namespace;
    __u32 had_capabilities;
} HookIdentity;

/*
 * One session, or one newcomer. The daemon maps the array of them. A group has one with no pid, as
 * the model for its newcomers. There `spent_ns` counts births, and `missed_threads` the processes
 * for which there was no room.
 */
typedef struct HookProcess {
    SharedU32 session; /* 0 while it is not recorded. Set last. */
    __s32 pid;
    __u32 uid, gid; /* The owner's. */
    __u32 owner;    /* Which count its threads go to. */
    __u32 domain;
    __u32 flags; /* HistoryFlags */
    __u32 awaits_exec;
    __u32 stack_bytes;       /* How much of a stack to copy, */
    __u32 whole_stack_bytes; /* and the most, if it is known where the stack ends. */
    __u32 sample_period_ns;
    SharedU32 threads;
    __u64 started_ns; /* A task that started later is another process with the same pid. */
    __u32 model_slot, model_session; /* Of the group that its children join. 0 for none. */

    RuntimeHook
        runtime; /* From its worker. A forked newcomer inherits it, and an exec clears it. */

    /* For a newcomer. */
    __u32 is_newcomer;
    __u32 is_in_crowd; /* It is one of more than can each be recorded in full. */
    HookIdentity identity;
    __u64 cpu_ns; /* Of its threads that have ended. */

    /* The hooks write the rest, and `threads`. */
    __u64 spent_ns; /* For judge_wait(). */
    __u64 lost_events;
    __u64 lost_news;
    __u64 missed_threads;
    __u64 faults_spent_ns, touches_spent_ns; /* Like `spent_ns`, for those marks. */
    __u64 ended_ns;                          /* 0 while it lives. */
    __u64 runtime_ns;                        /* A time that its runtime's walk has noted. */
    HookDeath death;

    __u64
        exec_ns; /* While an exec is under way, and it is not yet known who may see the program. */

    /* When its owner was last found to have the right to it. Root always has. */
    __u64 seen_ns;

    /* From the start of the first time without that right, to the end of the last. 0 for none. */
    __u64 hidden_from_ns, hidden_to_ns;
} HookProcess;

/* The daemon keeps a queue of these filled. Each has a zeroed HookProcess. */
typedef struct HookPlace {
    __u32 slot, session;
} HookPlace;

/* For a model: its group is a tree of processes, and so goes by parents and not by cgroups. */
enum { HOOK_FOLLOWS_CHILDREN = 1 << 16 };

/* Leads to the slot of a model. The hash is of a unit's name, or of each name in a cgroup's path.
 */
typedef struct CgroupKey {
    __u64 hash;
    __u64 owner_uid;
} CgroupKey;

enum { CGROUP_SEED_PATH = 1, CGROUP_SEED_UNIT = 2, CGROUP_NAME_WORDS = 16 };

/* `name` is cut to fit, and padded with NULs. */
static inline __u64 cgroup_hash(__u64 hash, const __u64 name[CGROUP_NAME_WORDS]) {
    for (int i = 0; i < CGROUP_NAME_WORDS; i++) {
        hash = (hash ^ name[i]) * 0x9e3779b97f4a7c15ULL;
        hash ^= hash >> 29;
    }
    return hash;
}

/* What a process adds to its bucket of the hooks' filter. */
static inline __u32 filter_unit(__u32 seat) {
    return seat == SEAT_ROOT ? 1 << 16 : 1;
}

static inline __u32 hook_seat(const HookProcess *process) {
    return process->uid == 0 ? SEAT_ROOT : SEAT_USER;
}

static inline int hook_was_hidden(const volatile HookProcess *process, __u64 time_ns) {
    return process->hidden_from_ns && time_ns >= process->hidden_from_ns &&
           time_ns <= process->hidden_to_ns;
}

/* The sessions that share a pair of rings: one for their worker, and one of news for the daemon. */
typedef struct HookDomain {
    __u64 woken_ns; /* When its worker last was. */
    __u64 lost_news;
} HookDomain;

enum { EVENT_RING, NEWS_RING, DOMAIN_RINGS };

typedef enum NewsKind {
    NEWS_EXEC,
    NEWS_NAME,
    NEWS_FORK,  /* Of another process, which the hooks have not taken up. */
    NEWS_BIRTH, /* Of a newcomer. */
    NEWS_MAIN_THREAD_END,
    NEWS_LAST_THREAD_END,
} NewsKind;

typedef struct HookNews {
    HookHead head;
    __u64 time_ns;
    char name[TASK_NAME_BYTES]; /* The thread's new one, for the first two kinds and a birth. */
    __u32 slot; /* For a birth, whose `tid` is the pid that forked, or 0 if it comes by an exec. */
} HookNews;
