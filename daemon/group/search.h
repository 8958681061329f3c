/* The search for the processes that a group has now. All of it blocks. */
#pragma once

#include "daemon/access/target.h"
#include "proto/control.h"

/* A process that is known to be in a tree of processes. */
typedef struct Ancestor {
    pid_t pid;
    uint64_t start; /* As target_start_time() has it. 0 stands for whichever has the pid. */
} Ancestor;

typedef ARRAY(Ancestor) Ancestors;

typedef struct Search {
    const AttachRequest *request;
    char *cgroup;        /* Its top, for a cgroup or a container. The search finds the latter's. */
    Ancestors ancestors; /* For a tree. The search fills in each `start` that is 0. */

    Tids pids;
    int result;
    Error error;
} Search;

typedef ARRAY(Search *) Searches;

/* descendants.c */
void search_descendants(Search *search);

/*
 * cgroup-scan.c reads systemd's cgroup tree. inotify then tells when what it has found may have
 * changed, so this needs neither D-Bus nor polling. It misses only forks.
 */
typedef struct CgroupMarks {
    int inotify_fd;
    ARRAY(int) numbers;
} CgroupMarks;

/* Does those searches that are not for a tree, and moves the marks to where changes will show. */
void search_cgroups(const Searches *searches, CgroupMarks *marks);

void cgroup_marks_clear(CgroupMarks *marks);
