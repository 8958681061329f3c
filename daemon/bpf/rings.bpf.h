/* For history.bpf.c: writing to a domain's rings. */
#pragma once

#include "daemon/bpf/tasks.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, HookDomain);
} domains SEC(".maps");

/* DOMAIN_RINGS for each domain. The size here is only the template's. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, 4096);
        });
} rings SEC(".maps");

static __always_inline void *ring_of(const HookProcess *process, __u32 which) {
    __u32 index = process->domain * DOMAIN_RINGS + which;

    return bpf_map_lookup_elem(&rings, &index);
}

static __always_inline HookHead head_of(const HookProcess *process, __s32 tid, __u32 kind) {
    return (HookHead){kind, process->session, tid, bpf_get_smp_processor_id()};
}

static __always_inline __u64 quarters_full(void *ring) {
    return bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) * 4 /
           bpf_ringbuf_query(ring, BPF_RB_RING_SIZE);
}

static __always_inline bool ring_is_half_full(const HookProcess *process) {
    void *ring = ring_of(process, EVENT_RING);

    return ring && quarters_full(ring) >= 2;
}

/*
 * Wakes the worker at most once a second, unless the ring is filling. The worker looks again a
 * second after it last found something, so nothing is left lying.
 */
static __noinline int send_event(HookProcess *process, void *event, __u32 size, __u64 now_ns) {
    enum { CALM_SPACING_NS = 1000000000, URGENT_SPACING_NS = 1000000 };
    __u32 index = process->domain;
    HookDomain *domain = bpf_map_lookup_elem(&domains, &index);
    void *ring = ring_of(process, EVENT_RING);

    if (!ring || !domain)
        return 0;

    bool wake =
        now_ns > domain->woken_ns + (quarters_full(ring) ? URGENT_SPACING_NS : CALM_SPACING_NS);
    if (bpf_ringbuf_output(ring, event, size, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0)
        __sync_fetch_and_add(&process->lost_events, 1);
    else if (wake)
        domain->woken_ns = now_ns;
    return 0;
}

/* Up to `most` bytes, a constant power of two. Fewer if the next page cannot be read. */
static __always_inline void send_excerpt(const HookProcess *process, __u64 address, __u64 most) {
    enum { PAGE_BYTES = 4096 };
    void *ring = ring_of(process, EVENT_RING);
    __u64 rest = PAGE_BYTES - (address & (PAGE_BYTES - 1));

    HookExcerpt *excerpt = ring ? bpf_ringbuf_reserve(ring, sizeof(*excerpt) + most, 0) : NULL;
    if (!excerpt)
        return;

    excerpt->head = head_of(process, (__s32)bpf_get_current_pid_tgid(), HOOK_EXCERPT);
    excerpt->address = address;
    excerpt->size = most;
    if (bpf_probe_read_user(excerpt->bytes, most, (void *)address)) {
        barrier_var(rest); /* Or the compiler drops the bound that the verifier needs. */
        rest &= most - 1;
        excerpt->size = bpf_probe_read_user(excerpt->bytes, rest, (void *)address) ? 0 : rest;
    }
    bpf_ringbuf_submit(excerpt, BPF_RB_NO_WAKEUP);
}

static __noinline int send_news(HookProcess *process, HookNews *news) {
    __u32 index = process->domain;
    HookDomain *domain = bpf_map_lookup_elem(&domains, &index);
    void *ring = ring_of(process, NEWS_RING);

    if (ring && domain && bpf_ringbuf_output(ring, news, sizeof(*news), 0) != 0) {
        __sync_fetch_and_add(&process->lost_news, 1);
        __sync_fetch_and_add(&domain->lost_news, 1);
    }
    return 0;
}
