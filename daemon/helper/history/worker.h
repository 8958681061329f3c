/* A history worker: its sessions, the ring that feeds them, and what it does between requests. */
#pragma once

#include "daemon/helper/history/hook-feed.h"

typedef struct HistoryWorker {
    ProcessHistory *processes; /* A hash table by session. */
    size_t perf_fed;           /* So many of them have no hooks. */
    size_t watched;            /* And so many have --on-stall. */
    bool has_runtimes;         /* As of the last round. */
    Binaries binaries;
    ClockBridge clock;

    struct ring_buffer *ring; /* Or NULL. */
    size_t ring_bytes;
    size_t drained_bytes; /* In this round. */
    Assemblies assemblies;

    int epoll_fd;
    int notice_fd, usage_fd;
    bool has_work_left; /* It must look again, even if nothing wakes it. */
    size_t shared_bytes;
    uint64_t round_ns;   /* When the last round began, on CLOCK_MONOTONIC. */
    uint64_t fed_ns;     /* Likewise, when the ring last held something. */
    uint64_t counted_ns; /* When `shared_bytes` was last counted. */
} HistoryWorker;

/* `request_fd` is the daemon's socket. Takes over `notice_fd`, for HistoryNotice. */
int history_worker_new(int request_fd, int notice_fd, HistoryWorker **ret);

/* Takes over the descriptor of a BPF ring. */
int history_worker_use_ring(HistoryWorker *worker, int fd, size_t size);

/* Wakes the worker when the perf ring is filling. */
void history_worker_watch(const HistoryWorker *worker, int fd);

int history_worker_add(HistoryWorker *worker, const HistorySettings *settings);

/* Takes in the records of a process that `awaits_past`, and then those that it has held back. */
void history_worker_add_past(HistoryWorker *worker, ProcessHistory *process, Bytes records);

void history_worker_remove(HistoryWorker *worker, ProcessHistory *process);

/* Takes in all that the hooks' ring holds, and the perf rings of `process` if that is not NULL. */
void history_worker_catch_up(HistoryWorker *worker, ProcessHistory *process);

/* Trims the process as of this time, and tells the daemon its usage. */
void history_worker_tidy(HistoryWorker *worker, ProcessHistory *process, uint64_t now_ns);

/* Records until the daemon has a request, or has gone. */
void history_worker_run(HistoryWorker *worker);
