/*
 * A process to be traced. A pid can be reused at any moment, so a target is held by a pidfd and by
 * its /proc directory, which both go dead with it. Only text that the kernel writes is read here.
 */
#pragma once

#include "daemon/access/credentials.h"
#include "proto/history-events.h"

typedef struct TaskName {
    char text[TASK_NAME_BYTES];
} TaskName;

typedef struct Target {
    pid_t pid;
    pid_t inner_pid; /* In its own PID namespace. */
    pid_t parent_pid;
    uid_t uid;
    int pidfd;
    int proc_fd;

    /* For a process that had ended before it could be opened, and so has neither descriptor. */
    uint32_t pid_namespace;
} Target;

#define TARGET_NONE ((Target){.pidfd = -1, .proc_fd = -1})

/* A thread's id stands for its process. -ESRCH for anything that is no live user process. */
int target_open(pid_t pid, Target *ret, Error *error);
int target_copy(const Target *target, Target *ret);
void target_close(Target *target);

bool target_has_exited(const Target *target);

/* Whether the main thread has exited while others still run. */
bool target_has_lost_main_thread(const Target *target);

/* Whether a debugger, or anything else, is attached to it with ptrace. */
bool target_is_traced(const Target *target);

typedef ARRAY(pid_t) Tids;

int target_list_threads(const Target *target, Tids *tids);

/* The thread's /proc directory, which pins it as proc_fd does the process. -ESRCH once it is gone.
 */
int target_open_thread(const Target *target, pid_t tid);

/* The same for any thread that still runs: a main thread can exit ahead of the others. */
int target_open_live_thread(const Target *target);

/* In clock ticks since boot, or 0 if it is gone. Waits for any exec. It is a hint, and no identity.
 */
uint64_t target_start_time(const Target *target);

/* Zero if it is gone. Waits for any exec too. */
TitleArea target_title_area(const Target *target);

/* Its path in the hierarchy that systemd uses, to be freed. Or NULL. */
char *target_cgroup(const Target *target);

bool target_has_group(const Target *target, gid_t group);

/* The letter that ps(1) would show, such as R if it is on a CPU or waits for one. */
char target_thread_state(const Target *target, pid_t tid);

/* The thread's id in its own PID namespace. */
pid_t target_inner_tid(const Target *target, int thread_fd, pid_t tid);

/* The reverse. `inner_tid` itself if there is no such thread. */
pid_t target_outer_tid(const Target *target, pid_t inner_tid);

/* Leaves `name` as it is if the thread is gone. */
void target_read_name(const Target *target, pid_t tid, TaskName *name);

/*
 * Whether `caller` may trace the thread, judged by its IDs and by whether it is dumpable: -EACCES
 * with the reason if not, and -ESRCH if it has exited. A worker then asks the kernel as well.
 */
int target_check_thread(const Target *target, int thread_fd, const Credentials *caller,
                        Error *error);

/* Whether this host lets us record for `caller` at all. */
int target_check_host(const Credentials *caller, Error *error);
