/*
 * A process can be over before a session could be made for it. So the hooks take up a group's new
 * processes by themselves, and send their events to the group's nursery. That keeps each newcomer's
 * records as they came, unread, until the group has it adopted by a session or lets it go.
 */
#pragma once

#include "daemon/history/history.h"

typedef struct NurseryPlan {
    const Employer *employer;
    HistoryNeeds needs;
    bool follows_children; /* Or else a cgroup. */
} NurseryPlan;

/* These four block. The first gives -EOPNOTSUPP without the hooks. */
int nursery_open(Histories *histories, const NurseryPlan *plan, Nursery **ret, Error *error);

/* A unit's name, or a path. Only the first call counts, and returns 1. */
int nursery_follow_cgroup(Nursery *nursery, const char *name, Error *error);

/* Gives back to the hooks what released newcomers held. */
void nursery_tidy(Nursery *nursery);

/* All the newcomers that were taken must have been released. */
void nursery_close(Nursery *nursery);

/* The rest is for the loop. */

/* Readable when there is news of a newcomer. */
int nursery_fd(const Nursery *nursery);

/* Empties the rings, which must be done often while there are newcomers. */
void nursery_drain(Nursery *nursery);

/* The next newcomer that has not been taken yet, or NULL. */
Newcomer *nursery_take(Nursery *nursery);

/* How many processes the hooks have had no room for. */
uint64_t nursery_missed(const Nursery *nursery);

/* Times are on CLOCK_MONOTONIC. */
typedef struct NewcomerStatus {
    pid_t pid;
    TaskName name;
    bool came_by_exec;
    bool is_in_crowd;
    bool has_given_way; /* To a session that was attached by pid. */
    bool is_adopted;
    uint64_t born_ns;
    uint64_t exec_ns;  /* Of its latest exec, or of its birth. */
    uint64_t ended_ns; /* 0 while it lives. The rest is for then. */
    uint64_t cpu_ns;
    int status;

    /* It has the code that this process had at that time, but for what its own records add. */
    pid_t ancestor_pid;
    uint64_t forked_ns;
} NewcomerStatus;

NewcomerStatus newcomer_status(Newcomer *newcomer);

/*
 * For one that has ended, the target has no descriptors. -EACCES if it then had more rights than
 * its owner, and -EAGAIN in the middle of an exec or an exit.
 */
int newcomer_open_target(const Newcomer *newcomer, Target *ret, Error *error);

/* Once it has been adopted, or will not be. nursery_tidy() must follow. */
void newcomer_release(Newcomer *newcomer);
