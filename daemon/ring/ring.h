/* A perf event on one thread or CPU, with the memory that the kernel fills for it. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "common/array.h"
#include "daemon/access/quota.h"

#define RING_PAGE_BYTES (4 * KIB)
#define RING_MIN_BYTES RING_PAGE_BYTES

typedef enum RingKind {
    RING_DRAINED,   /* Records, read as they come. A full ring drops new ones. */
    RING_OVERWRITE, /* Records, written backwards over the oldest. */
    RING_AUX,       /* Raw bytes from the hardware, written over the oldest. */
} RingKind;

/* A zeroed Ring is closed, and every function below but ring_open() then does nothing. */
typedef struct Ring {
    RingKind kind;
    int fd;
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size;
    bool shrunk; /* It is smaller than was asked. */
    Charge charge;
} Ring;

typedef struct RingRequest {
    pid_t tid;
    bool at_exec;    /* The thread's next exec enables the event. */
    bool may_shrink; /* Take a smaller ring over none, if memory cannot be locked. */
    Account *account;
    uint64_t share_bytes; /* Unless 0, a larger ring shrinks towards this. */
} RingRequest;

/* The next size that a ring can have. */
uint64_t ring_round_size(uint64_t size);

/* How much memory this process may lock in rings, or UINT64_MAX. */
uint64_t ring_lock_limit(void);

/* How much of that, and of the account's limit, the account has not used. */
uint64_t ring_room_left(Account *account);

/* Opens the event disabled, for a thread or with 0 for the calling one. Maps nothing. */
int perf_event_open_disabled(struct perf_event_attr attr, pid_t tid, Error *error);

/* Opens the event disabled. -ESRCH if the thread is gone; -EOPNOTSUPP if the kernel refuses;
 * -EDQUOT past the account's limit. */
int ring_open(RingKind kind, struct perf_event_attr attr, size_t size, const RingRequest *request,
              Ring *ret, Error *error);

/* A RING_DRAINED for all that runs on the CPU, enabled, with times on CLOCK_MONOTONIC. */
int ring_open_on_cpu(struct perf_event_attr attr, size_t size, int cpu, Ring *ret);
void ring_close(Ring *ring);

static inline bool ring_is_open(const Ring *ring) {
    return ring->control;
}

void ring_enable(const Ring *ring);

/* How long the thread has run with the event enabled. */
uint64_t ring_running_ns(const Ring *ring);

/* RING_DRAINED: appends the new records, and tells whether the ring was too full to take more. */
int ring_drain(const Ring *ring, Buffer *records, bool *ret_was_full);

/*
 * Copying an overwrite or AUX ring takes five steps. Only the middle three hold up recording, and
 * the first has paid for the page faults by then.
 */
int ring_copy_prepare(const Ring *ring, Buffer *copy);
void ring_freeze(const Ring *ring);
void ring_copy(const Ring *ring, Buffer *copy);
void ring_resume(const Ring *ring);

/* Leaves what the ring held, oldest first, and tells whether older data has been overwritten. */
bool ring_copy_finish(const Ring *ring, Buffer *copy);

/* The memory of one copy is kept for the next, until the second of these. */
void ring_copy_free(Buffer *copy);
void ring_free_spare_copy(void);
