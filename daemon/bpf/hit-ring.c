#include "daemon/bpf/hit-ring.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/clock.h"
#include "daemon/bpf/probe.skel.h"

enum { RING_HITS = HIT_RING_BYTES / sizeof(RawHit), KERNEL_MINOR_BITS = 20 };

struct HitRing {
    struct probe_bpf *bpf;
    struct ring_buffer *reader;

    /* For one hit_ring_drain(): */
    RawHitHandler *handle;
    void *context;
    uint64_t clock_offset_ns;
    size_t drained;
};

/* BPF has only CLOCK_MONOTONIC. The two drift apart by too little to matter between two drains. */
static uint64_t clock_offset(void) {
    ClockReading now = clock_read_all();

    return now.ns - now.monotonic_ns;
}

static int on_record(void *context, void *data, _unused_ size_t size) {
    HitRing *ring = context;
    RawHit hit = *(const RawHit *)data;

    hit.time_ns += ring->clock_offset_ns;
    ring->handle(ring->context, &hit);
    return ++ring->drained < RING_HITS ? 0 : -EAGAIN;
}

static int explain(int code, Error *error) {
    if (code == -EPERM || code == -EACCES)
        return error_set(error, -EOPNOTSUPP,
                         "the kernel denies this daemon probes; they need the system's daemon, or "
                         "one that runs as root");
    return error_set_errno(error, code, "the kernel refuses a BPF program for the probes");
}

/* libbpf writes to stderr, which can block. */
__attribute__((constructor)) static void silence_libbpf(void) {
    libbpf_set_print(NULL);
}

int hit_ring_new(HitRing **ret, Error *error) {
    _cleanup_(hit_ring_freep) HitRing *ring = calloc(1, sizeof(*ring));
    struct stat pids = {0};

    if (!ring)
        return error_oom(error);

    ring->bpf = probe_bpf__open_and_load();
    ring->reader = ring->bpf ? ring_buffer__new(hit_ring_fd(ring), on_record, ring, NULL) : NULL;
    if (!ring->reader)
        return explain(negative_errno(), error);

    stat("/proc/self/ns/pid", &pids);
    ring->bpf->bss->pid_namespace_device =
        major(pids.st_dev) << KERNEL_MINOR_BITS | minor(pids.st_dev);
    ring->bpf->bss->pid_namespace_inode = pids.st_ino;
    *ret = TAKE_PTR(ring);
    return 0;
}

void hit_ring_free(HitRing *ring) {
    if (!ring)
        return;
    ring_buffer__free(ring->reader);
    probe_bpf__destroy(ring->bpf);
    free(ring);
}

int hit_ring_connect(const HitRing *ring, int event_fd, bool hardware, Error *error) {
    int program_fd =
        bpf_program__fd(hardware ? ring->bpf->progs.on_breakpoint : ring->bpf->progs.on_uprobe);

    if (ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0)
        return explain(negative_errno(), error);
    return 0;
}

void hit_ring_read_goroutines(HitRing *ring) {
    ring->bpf->bss->reads_goroutines = true;
}

int hit_ring_fd(const HitRing *ring) {
    return bpf_map__fd(ring->bpf->maps.hits);
}

void hit_ring_wake_from(HitRing *ring, uint64_t time_ns) {
    __atomic_store_n(&ring->bpf->bss->wake_from_ns, time_ns ? time_ns - clock_offset() : 0,
                     __ATOMIC_SEQ_CST);
}

size_t hit_ring_drain(HitRing *ring, RawHitHandler *handle, void *context) {
    ring->handle = handle;
    ring->context = context;
    ring->clock_offset_ns = clock_offset();
    ring->drained = 0;
    ring_buffer__consume(ring->reader);
    return ring->drained;
}

uint64_t hit_ring_take_losses(HitRing *ring) {
    return __atomic_exchange_n(&ring->bpf->bss->losses, 0, __ATOMIC_RELAXED);
}
