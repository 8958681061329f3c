/*
 * Probes in one process, and the ring that their hits come through.
 *
 * A probe is a uprobe on one instruction. By itself it would report one thread, so a small BPF
 * program reports for it: that covers every thread from its birth, and wakes the daemon only when
 * the daemon has asked to be woken. Closing the descriptors, as a crash does too, removes it all.
 */
#pragma once

#include "daemon/access/quota.h"
#include "daemon/access/target.h"
#include "daemon/worker/probe-site.h"

enum {
    PROBE_ARGUMENTS = 6,
    GO_STACK_BASE_OFFSET = 8, /* A goroutine starts with its stack's two ends. */
};

typedef struct ProbeHit {
    uint64_t time_ns;
    pid_t tid;
    pid_t pid;
    uint64_t role; /* ProbeRole */
    uint64_t ip;
    uint64_t sp;
    uint64_t stack_top; /* The word at `sp`. */

    /* Go moves its stacks. A frame keeps only its distance from the stack's base. */
    uint64_t goroutine; /* 0 outside Go. */
    uint64_t stack_base;

    uint64_t arguments[PROBE_ARGUMENTS];
} ProbeHit;

typedef struct Channel Channel;

/* Blocks. Whether this daemon can have probes; `detail` says so in words either way. */
int channel_check_host(Error *detail);

/* These three block, and must not overlap. Removing one probe can take a tenth of a second. */
int channel_new(Account *account, Channel **ret, Error *error);
int channel_add_probe(Channel *channel, const Target *target, int file_fd, const ProbeSite *site,
                      Error *error);
void channel_free(Channel *channel);

/* The rest are for the loop. The descriptor gets input at each wake-up. */
int channel_fd(const Channel *channel);

/* Only hits from this time on wake the daemon. Earlier ones wait in the ring. */
void channel_wake_from(Channel *channel, uint64_t time_ns);

typedef void HitHandler(void *context, const ProbeHit *hit);

/* Hands over at most a ringful, and returns how many. */
size_t channel_drain(Channel *channel, HitHandler *handle, void *context);

/* How many hits have found the ring full since the last call. */
uint64_t channel_take_losses(Channel *channel);
