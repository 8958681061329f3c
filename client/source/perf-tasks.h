/* Replays the records of perf.data, to learn who ran when and where, and with what code. */
#pragma once

#include "client/source/perf-file.h"
#include "client/source/pt-split.h"

typedef struct TimedMapping {
    PerfMmap mapping;
    uint64_t since_ns;
} TimedMapping;

typedef struct Process Process;

struct Process {
    pid_t pid;
    const Process *parent; /* Its first `n_inherited` mappings are this one's too. */
    size_t n_inherited;
    ARRAY(TimedMapping) mappings;
    AddressSpace *space; /* Left to the caller. */
};

/* A thread, from its start or an exec until its exit or the next exec. */
typedef struct Task {
    pid_t tid;
    Process *process;
    const char *name;
    bool start_seen;
    uint64_t end_ns;       /* 0 if it was not seen. */
    ARRAY(OffCpu) off_cpu; /* The last may end at UINT64_MAX. */
    Share share;
} Task;

typedef struct PerfTasks {
    const PerfFile *file;
    ARRAY(Task *) tasks; /* Oldest first. */
    ARRAY(Process *) processes;
    ARRAY(Schedule *) schedules;
    void *latest;  /* A tsearch() tree of tasks by tid. */
    void *buffers; /* Another, of their schedules. */
    bool has_switches;
    size_t n_damaged; /* Records that were left out. */
} PerfTasks;

/* 0 or -ENOMEM. The file must outlive the tasks. */
int perf_tasks_replay(PerfTasks *tasks, const PerfFile *file);
void perf_tasks_clear(PerfTasks *tasks);

/* If no record tells who used the buffer, it is all `tid`'s. NULL without memory. */
Schedule *perf_tasks_schedule(PerfTasks *tasks, BufferId id, pid_t tid);
