#include "daemon/ring/ring.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/quantity.h"

/* Below this, a ring could not hold two samples with their stacks. */
#define SHRUNK_MIN_BYTES (32 * KIB)

uint64_t ring_round_size(uint64_t size) {
    uint64_t rounded = RING_MIN_BYTES;

    while (rounded < size)
        rounded *= 2;
    return rounded;
}

static int64_t kernel_setting(const char *path) {
    int64_t value = 0;

    read_number_at(AT_FDCWD, path, 10, &value);
    return value;
}

static bool may_lock_freely(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    syscall(SYS_capget, &header, sets);
    return sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK) ||
           kernel_setting("/proc/sys/kernel/perf_event_paranoid") < 0;
}

uint64_t ring_lock_limit(void) {
    struct rlimit limit;

    if (may_lock_freely() || getrlimit(RLIMIT_MEMLOCK, &limit) < 0 ||
        limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;

    int64_t kib_per_cpu = kernel_setting("/proc/sys/kernel/perf_event_mlock_kb");
    return limit.rlim_cur + (uint64_t)(kib_per_cpu * sysconf(_SC_NPROCESSORS_ONLN)) * KIB;
}

uint64_t ring_room_left(Account *account) {
    uint64_t room = MIN(account_allowance(account, RESOURCE_RING_MEMORY), ring_lock_limit());

    return room - MIN(room, account_used(account, RESOURCE_RING_MEMORY));
}

static int explain_open(int code, pid_t tid, Error *error) {
    switch (code) {
    case -ESRCH:
        return error_set(error, code, "thread %d has exited", tid);
    case -EBUSY:
        return error_set(error, -EOPNOTSUPP,
                         "Intel PT is busy: another tracer uses it on thread %d or on the whole "
                         "machine (perf record -a), or uses LBR or BTS; stop that first",
                         tid);
    case -EACCES:
    case -EPERM:
        return error_set(error, -EOPNOTSUPP,
                         "the kernel denies this daemon perf events (kernel.perf_event_paranoid is "
                         "%" PRId64 "); run pttraced as root and outside any seccomp filter that "
                         "blocks perf_event_open, or lower the setting to 2",
                         kernel_setting("/proc/sys/kernel/perf_event_paranoid"));
    case -EMFILE:
    case -ENFILE:
    case -ENOMEM:
        return error_set_errno(error, code, "cannot open a perf event on thread %d", tid);
    default:
        error_format(error, code, "the kernel refuses the perf event");
        return -EOPNOTSUPP;
    }
}

int perf_event_open_disabled(struct perf_event_attr attr, pid_t tid, Error *error) {
    attr.size = sizeof(attr);
    attr.disabled = true;

    long fd = syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? explain_open(negative_errno(), tid, error) : (int)fd;
}

/* An AUX ring needs a data ring before it, though we read nothing there. */
static size_t mapped_data_bytes(const Ring *ring) {
    return RING_PAGE_BYTES + (ring->kind == RING_AUX ? RING_PAGE_BYTES : ring->size);
}

/* Mapping a ring without write access is what puts it in overwrite mode. */
static int map_ring(Ring *ring) {
    int protection = ring->kind == RING_OVERWRITE ? PROT_READ : PROT_READ | PROT_WRITE;
    size_t length = mapped_data_bytes(ring);

    struct perf_event_mmap_page *control = mmap(NULL, length, protection, MAP_SHARED, ring->fd, 0);
    if (control == MAP_FAILED)
        return negative_errno();

    void *data = (uint8_t *)control + RING_PAGE_BYTES;
    if (ring->kind == RING_AUX) {
        control->aux_offset = length;
        control->aux_size = ring->size;
        data = mmap(NULL, ring->size, PROT_READ, MAP_SHARED, ring->fd, (off_t)length);
    }
    if (data == MAP_FAILED) {
        int r = negative_errno();

        munmap(control, length);
        return r;
    }

    ring->control = control;
    ring->data = data;
    return 0;
}

static int explain_map(int code, size_t size, Error *error) {
    if (code == -EPERM)
        return error_set(error, -EOPNOTSUPP,
                         "a ring of %s would pass this daemon's memory-lock limit of %s; give a "
                         "smaller --buffer, raise RLIMIT_MEMLOCK (ulimit -l) or "
                         "kernel.perf_event_mlock_kb, or use the system's daemon",
                         format_size(size).text, format_size(ring_lock_limit()).text);

    error_format(error, code, "cannot map a ring of %s (a smaller --buffer may fit)",
                 format_size(size).text);
    return -EOPNOTSUPP;
}

static int charge_and_map(Ring *ring, Error *error) {
    int r = charge_add(&ring->charge,
                       mapped_data_bytes(ring) + (ring->kind == RING_AUX ? ring->size : 0), error);
    if (r < 0)
        return r;

    r = map_ring(ring);
    if (r < 0)
        charge_release(&ring->charge);
    return r;
}

static struct perf_event_attr complete_attr(RingKind kind, struct perf_event_attr attr) {
    attr.size = sizeof(attr);
    attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
    attr.write_backward = kind == RING_OVERWRITE;
    if (kind != RING_AUX) {
        attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
        attr.sample_id_all = true;
        attr.use_clockid = true;
        attr.clockid = RECORDING_CLOCK;
    }
    if (kind == RING_DRAINED) {
        attr.watermark = true;
        attr.wakeup_watermark = MAX(attr.wakeup_watermark, 1U);
    }
    return attr;
}

int ring_open(RingKind kind, struct perf_event_attr attr, size_t size, const RingRequest *request,
              Ring *ret, Error *error) {
    attr = complete_attr(kind, attr);
    attr.enable_on_exec = request->at_exec;

    size_t shared = size;
    while (request->share_bytes && shared > MAX(request->share_bytes, SHRUNK_MIN_BYTES))
        shared /= 2;

    Ring ring = {
        .kind = kind, .size = shared, .charge = charge_of(request->account, RESOURCE_RING_MEMORY)};
    ring.fd = perf_event_open_disabled(attr, request->tid, error);
    if (ring.fd < 0)
        return ring.fd;

    int r;
    while ((r = charge_and_map(&ring, error)) < 0 && request->may_shrink &&
           ring.size > SHRUNK_MIN_BYTES)
        ring.size /= 2;
    if (r < 0) {
        close(ring.fd);
        if (r == -EDQUOT)
            return r;
        /* Since Linux 6.16, an event whose thread has gone cannot be mapped. */
        return r == -ENODEV ? explain_open(-ESRCH, request->tid, error)
                            : explain_map(r, ring.size, error);
    }

    ring.shrunk = ring.size < size;
    *ret = ring;
    return 0;
}

int ring_open_on_cpu(struct perf_event_attr attr, size_t size, int cpu, Ring *ret) {
    attr = complete_attr(RING_DRAINED, attr);
    attr.clockid = CLOCK_MONOTONIC;

    _cleanup_close_ int fd =
        (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    Ring ring = {RING_DRAINED, fd, .size = size};
    int r = fd < 0 ? negative_errno() : map_ring(&ring);
    if (r < 0)
        return r;

    *ret = ring;
    ret->fd = TAKE_FD(fd);
    return 0;
}

void ring_close(Ring *ring) {
    if (!ring_is_open(ring))
        return;
    if (ring->kind == RING_AUX)
        munmap((void *)ring->data, ring->size);
    munmap(ring->control, mapped_data_bytes(ring));
    close(ring->fd);
    charge_release(&ring->charge);
    *ring = (Ring){0};
}
