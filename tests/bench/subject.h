/* A private daemon and processes for it to record. All of them die with the benchmark. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/control/client.h"
#include "tests/bench/measure.h"

typedef struct Subject {
    pid_t pid;
    char *directory; /* Holds its socket and its store. */
    Client client;
} Subject;

/* Also points $PTTRACE_SOCKET at it. */
Subject subject_start(void);
Subject subject_start_with(const char *configuration);
void subject_stop(Subject *subject);

/* Forks a process that runs `body` in so many threads, and returns once they have all begun. */
pid_t fork_target(void *(*body)(void *), void *argument, unsigned threads);

/* A command whose output is discarded. It runs on that CPU, or with -1 on any. */
pid_t spawn_target(int cpu, const char *const *argv);
void end_target(pid_t pid);

void *sleep_for_ever(void *unused);

/* With the sample engine. 0 takes the default size. */
void subject_attach(Subject *subject, pid_t pid, uint64_t buffer_bytes);
void subject_attach_with(Subject *subject, pid_t pid, const char *engine, uint64_t buffer_bytes);

/* With `--on-stall 300ms`, and all else as by default. */
void subject_watch(Subject *subject, pid_t pid);

/* With pid 0, these act on every session. */
BatchReply subject_snapshot(Client *client, pid_t pid);
BatchReply subject_stop_sessions(Subject *subject, pid_t pid);
void subject_detach(Subject *subject, pid_t pid);

/* The time to write and sync one new file beside the store: the least that a recording can take. */
double subject_write_ms(const Subject *subject, size_t bytes);

/* A field of /proc/PID/status, added up over the daemon's threads or not. */
uint64_t subject_status(const Subject *subject, const char *field, bool each_thread);

/* Returns once the daemon has not run for a while. */
void subject_await_idle(const Subject *subject);

/* The 99th percentile of the time that a call takes, each on a connection of its own. */
typedef struct Pinger {
    pthread_t thread;
    atomic_bool done;
    Figures latencies;
} Pinger;

void pinger_start(Pinger *pinger);
double pinger_finish_p99(Pinger *pinger);
