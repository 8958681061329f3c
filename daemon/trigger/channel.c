#include "daemon/trigger/channel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/clock.h"
#include "common/io.h"
#include "daemon/trigger/reporter.h"

enum { RING_BYTES = 1 << 20, RING_HITS = RING_BYTES / sizeof(ProbeHit), MAX_PROBES = 256 };

/* Its two maps, the epoll of libbpf, and its programs. */
enum { OWN_FILES = 3 + 2 * PROBE_ROLES };

struct Channel {
    uint32_t pmu_type;
    int ring_fd;
    int state_fd;
    ReporterState *state;
    struct ring_buffer *ring;
    int programs[PROBE_ROLES][2];
    ARRAY(int) probes;
    Charge memory;
    Charge files;

    /* For one channel_drain(): */
    HitHandler *handle;
    void *context;
    uint64_t clock_offset_ns;
    size_t drained;
};

DEFINE_CLEANUP(Channel *, channel_free)

/* BPF has only CLOCK_MONOTONIC. The two drift apart by too little to matter between two drains. */
static uint64_t clock_offset(void) {
    ClockReading now = clock_read_all();

    return now.ns - now.monotonic_ns;
}

static int on_record(void *context, void *data, _unused_ size_t size) {
    Channel *channel = context;
    ProbeHit hit = *(const ProbeHit *)data;

    hit.time_ns += channel->clock_offset_ns;
    channel->handle(channel->context, &hit);
    return ++channel->drained < RING_HITS ? 0 : -EAGAIN;
}

static int explain(int code, Error *error) {
    if (code == -EPERM || code == -EACCES)
        return error_set(error, -EOPNOTSUPP,
                         "the kernel denies this daemon probes; they need the system's daemon, or "
                         "one that runs as root");
    return error_set_errno(error, code, "the kernel refuses a BPF program for the probes");
}

static int open_maps(Channel *channel) {
    LIBBPF_OPTS(bpf_map_create_opts, shared, .map_flags = BPF_F_MMAPABLE);

    channel->ring_fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "pttrace_hits", 0, 0, RING_BYTES, NULL);
    if (channel->ring_fd < 0)
        return channel->ring_fd;

    channel->state_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "pttrace_state", sizeof(uint32_t),
                                       sizeof(ReporterState), 1, &shared);
    if (channel->state_fd < 0)
        return channel->state_fd;

    void *state =
        mmap(NULL, sizeof(ReporterState), PROT_READ | PROT_WRITE, MAP_SHARED, channel->state_fd, 0);
    if (state == MAP_FAILED)
        return negative_errno();

    channel->state = state;
    channel->ring = ring_buffer__new(channel->ring_fd, on_record, channel, NULL);
    return channel->ring ? 0 : negative_errno();
}

int channel_new(Account *account, Channel **ret, Error *error) {
    _cleanup_(channel_freep) Channel *channel = NULL;
    int64_t type;

    if (read_number_at(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", 10, &type) < 0)
        return error_set(error, -EOPNOTSUPP, "this kernel has no uprobes (CONFIG_UPROBE_EVENTS)");

    channel = malloc(sizeof(*channel));
    if (!channel)
        return error_oom(error);
    *channel = (Channel){(uint32_t)type, -1, -1};
    memset(channel->programs, -1, sizeof(channel->programs));
    channel->memory = charge_of(account, RESOURCE_RING_MEMORY);
    channel->files = charge_of(account, RESOURCE_OPEN_FILES);

    int r = charge_add(&channel->memory, RING_BYTES, error);
    if (r >= 0)
        r = charge_add(&channel->files, OWN_FILES, error);
    if (r < 0)
        return r;

    r = open_maps(channel);
    if (r < 0)
        return explain(r, error);

    *ret = TAKE_PTR(channel);
    return 0;
}

int channel_check_host(Error *detail) {
    _cleanup_(channel_freep) Channel *channel = NULL;

    int r = channel_new(NULL, &channel, detail);
    if (!channel)
        return r;

    _cleanup_close_ int fd = reporter_load(channel->ring_fd, channel->state_fd, PROBE_ENTRY, false);
    return fd < 0 ? explain(fd, detail)
                  : error_set(detail, 0, "--on-call and --on-slow can place their probes");
}

void channel_free(Channel *channel) {
    if (!channel)
        return;

    ARRAY_FOREACH(probe, &channel->probes)
        closep(probe);
    array_clear(&channel->probes);
    for (size_t role = 0; role < PROBE_ROLES; role++) {
        closep(&channel->programs[role][false]);
        closep(&channel->programs[role][true]);
    }
    ring_buffer__free(channel->ring);
    if (channel->state)
        munmap(channel->state, sizeof(*channel->state));
    closep(&channel->state_fd);
    closep(&channel->ring_fd);
    charge_release(&channel->memory);
    charge_release(&channel->files);
    free(channel);
}

/* The path is our own descriptor's, so root follows none of the user's. */
static int open_uprobe(const Channel *channel, pid_t tid, int file_fd, uint64_t offset) {
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", file_fd);
    struct perf_event_attr attr = {
        .type = channel->pmu_type,
        .size = sizeof(attr),
        .uprobe_path = (uintptr_t)path,
        .probe_offset = offset,
    };
    long fd = syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? negative_errno() : (int)fd;
}

int channel_add_probe(Channel *channel, const Target *target, int file_fd, const ProbeSite *site,
                      Error *error) {
    int *program = &channel->programs[site->role][site->go != 0];

    if (*program < 0)
        *program = reporter_load(channel->ring_fd, channel->state_fd, site->role, site->go);
    if (*program < 0)
        return explain(*program, error);
    if (channel->probes.count == MAX_PROBES)
        return error_set(error, -EINVAL, "it would take over %d probes", MAX_PROBES);
    if (ARRAY_RESERVE(&channel->probes, 1) < 0)
        return error_oom(error);

    /* What a probe that failed has paid for is still there. */
    int r = charge_add(&channel->files,
                       OWN_FILES + channel->probes.count + 1 - channel->files.amount, error);
    if (r < 0)
        return r;

    /* If the process still lives afterwards, the pid was its own. Nothing is reported before. */
    _cleanup_close_ int fd = open_uprobe(channel, target->pid, file_fd, site->offset);
    if (target_has_exited(target))
        return error_set(error, -ESRCH, "process %d has exited", target->pid);
    if (fd == -ESRCH)
        return error_set(error, -EOPNOTSUPP,
                         "probes need the process's main thread, which has exited");
    if (fd == -EACCES || fd == -EPERM)
        return explain(fd, error);
    if (fd < 0)
        return error_set_errno(error, fd, "the kernel cannot probe its instruction");
    if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, *program) < 0)
        return explain(negative_errno(), error);

    channel->probes.items[channel->probes.count++] = TAKE_FD(fd);
    return 0;
}

int channel_fd(const Channel *channel) {
    return channel->ring_fd;
}

void channel_wake_from(Channel *channel, uint64_t time_ns) {
    __atomic_store_n(&channel->state->wake_from_ns, time_ns ? time_ns - clock_offset() : 0,
                     __ATOMIC_SEQ_CST);
}

size_t channel_drain(Channel *channel, HitHandler *handle, void *context) {
    channel->handle = handle;
    channel->context = context;
    channel->clock_offset_ns = clock_offset();
    channel->drained = 0;
    ring_buffer__consume(channel->ring);
    return channel->drained;
}

uint64_t channel_take_losses(Channel *channel) {
    return __atomic_exchange_n(&channel->state->losses, 0, __ATOMIC_RELAXED);
}
