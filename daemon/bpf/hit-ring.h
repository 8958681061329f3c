/*
 * The ring through which the hits of probes reach the daemon.
 *
 * A uprobe's perf event would by itself report one thread. So a BPF program, probe.bpf.c, reports
 * for it: that covers every thread from its birth, and wakes the daemon only when the daemon has
 * asked to be woken. The program is compiled into the daemon as a libbpf skeleton.
 */
#pragma once

#include "common/error.h"
#include "daemon/bpf/probe-hits.h"

/* Its two maps, its two programs, their types, and libbpf's epoll. */
enum { HIT_RING_FILES = 6 };

typedef struct HitRing HitRing;

/* Blocks. -EOPNOTSUPP if this daemon may not load BPF programs. */
int hit_ring_new(HitRing **ret, Error *error);
void hit_ring_free(HitRing *ring);
DEFINE_CLEANUP(HitRing *, hit_ring_free)

/* Sends the hits of a uprobe's or a hardware breakpoint's perf event to the ring. */
int hit_ring_connect(const HitRing *ring, int event_fd, bool hardware, Error *error);

/* From now on, hits have a `stack_base`. */
void hit_ring_read_goroutines(HitRing *ring);

/* The descriptor gets input at each wake-up. */
int hit_ring_fd(const HitRing *ring);

/* Only hits from this time on wake the daemon. Earlier ones wait in the ring. */
void hit_ring_wake_from(HitRing *ring, uint64_t time_ns);

typedef void RawHitHandler(void *context, const RawHit *hit);

/* Hands over at most a ringful, with times on RECORDING_CLOCK, and returns how many. */
size_t hit_ring_drain(HitRing *ring, RawHitHandler *handle, void *context);

/* How many hits have found the ring full since the last call. */
uint64_t hit_ring_take_losses(HitRing *ring);
