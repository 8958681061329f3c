#include "daemon/engine/ring.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/quantity.h"
#include "proto/perf-record.h"

#define PAGE_BYTES (4 * KIB)
#define HUGE_PAGE_BYTES (2 * MIB)

/* Below this, a ring could not hold two samples with their stacks. */
#define SHRUNK_MIN_BYTES (32 * KIB)

/* Covers a context switch that is being written while a ring is copied. */
#define UNPUBLISHED_BYTES 64

int ring_check_size(uint64_t size, Error *error) {
    if (size > RING_MAX_BYTES)
        return error_set(error, -EINVAL, "%s is over the limit of %s for one ring",
                         format_size(size).text, format_size(RING_MAX_BYTES).text);
    return 0;
}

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
    return PAGE_BYTES + (ring->kind == RING_AUX ? PAGE_BYTES : ring->size);
}

/* Mapping a ring without write access is what puts it in overwrite mode. */
static int map_ring(Ring *ring) {
    int protection = ring->kind == RING_OVERWRITE ? PROT_READ : PROT_READ | PROT_WRITE;
    size_t length = mapped_data_bytes(ring);

    struct perf_event_mmap_page *control = mmap(NULL, length, protection, MAP_SHARED, ring->fd, 0);
    if (control == MAP_FAILED)
        return negative_errno();

    void *data = (uint8_t *)control + PAGE_BYTES;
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

int ring_open(RingKind kind, struct perf_event_attr attr, size_t size, const RingRequest *request,
              Ring *ret, Error *error) {
    attr.enable_on_exec = request->at_exec;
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
        attr.wakeup_watermark = 1;
    }

    Ring ring = {
        .kind = kind, .size = size, .charge = charge_of(request->account, RESOURCE_RING_MEMORY)};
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

/* These requests cannot fail on an event that is open and mapped. */
static void control(const Ring *ring, unsigned long request, int argument) {
    if (ring_is_open(ring))
        ioctl(ring->fd, request, argument);
}

void ring_enable(const Ring *ring) {
    control(ring, PERF_EVENT_IOC_ENABLE, 0);
}

uint64_t ring_running_ns(const Ring *ring) {
    struct {
        uint64_t count, running_ns;
    } values;

    if (!ring_is_open(ring) || read(ring->fd, &values, sizeof(values)) != sizeof(values))
        return 0;
    return values.running_ns;
}

static uint64_t load_head(const Ring *ring) {
    return __atomic_load_n(ring->kind == RING_AUX ? &ring->control->aux_head
                                                  : &ring->control->data_head,
                           __ATOMIC_ACQUIRE);
}

/* `out` must have room. */
static void append_span(const Ring *ring, uint64_t position, size_t size, Buffer *out) {
    size_t offset = position & (ring->size - 1), first = MIN(size, ring->size - offset);

    buffer_append(out, ring->data + offset, first);
    buffer_append(out, ring->data, size - first);
}

int ring_drain(const Ring *ring, Buffer *records, bool *ret_was_full) {
    /* Enough for all but a mapping with a very long path, whose loss a LOST record then tells. */
    enum { ROOM_FOR_A_RECORD = 512 };

    *ret_was_full = false;
    if (!ring_is_open(ring))
        return 0;

    uint64_t head = load_head(ring), tail = ring->control->data_tail;
    size_t size = MIN(head - tail, ring->size);
    if (ARRAY_RESERVE(records, size) < 0)
        return -ENOMEM;

    append_span(ring, tail, size, records);
    __atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
    *ret_was_full = ring->size - size < ROOM_FOR_A_RECORD;
    return 0;
}

/* A backward ring's head counts down from 0. An AUX ring does not tell how much it holds. */
static size_t filled_bytes(const Ring *ring, uint64_t head) {
    return ring->kind == RING_AUX ? ring->size : MIN(-head, ring->size);
}

/* Faulting in small pages takes ten times as long as the copy itself. */
static int reserve_copy(Buffer *copy, size_t size, size_t filled) {
    if (filled < HUGE_PAGE_BYTES / 2 || size < HUGE_PAGE_BYTES)
        return ARRAY_RESERVE(copy, size);

    *copy = (Buffer){aligned_alloc(HUGE_PAGE_BYTES, size), 0, size};
    if (!copy->items)
        return -ENOMEM;

    madvise(copy->items, size, MADV_HUGEPAGE);
    return 0;
}

int ring_copy_prepare(const Ring *ring, Buffer *copy) {
    if (!ring_is_open(ring))
        return 0;

    size_t filled = filled_bytes(ring, load_head(ring));
    if (reserve_copy(copy, ring->size, filled) < 0)
        return -ENOMEM;

    /* Older kernels map a ring's own pages on first touch too. */
    for (size_t i = 0; i < filled; i += PAGE_BYTES)
        copy->items[i] = ((const volatile uint8_t *)ring->data)[ring->size - 1 - i];
    return 0;
}

/* An AUX ring's head is published only when its event stops. */
void ring_freeze(const Ring *ring) {
    if (ring->kind == RING_AUX)
        control(ring, PERF_EVENT_IOC_DISABLE, 0);
    else
        control(ring, PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
}

void ring_copy(const Ring *ring, Buffer *copy) {

    if (!ring_is_open(ring))
        return;

    uint64_t head = load_head(ring);
    append_span(ring, head, filled_bytes(ring, head), copy);
    if (ring->kind == RING_AUX)
        return;

    /* What is written during the copy lands on the oldest records. Pausing does not wait for a
     * record that has been begun. */
    uint64_t overwritten = head - load_head(ring) + UNPUBLISHED_BYTES;
    copy->count = MIN(copy->count, ring->size - MIN(overwritten, ring->size));
}

void ring_resume(const Ring *ring) {
    control(ring, ring->kind == RING_AUX ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_PAUSE_OUTPUT, 0);
}

/* AUX pages start zeroed, and zero is padding: a long run of it is a part never written. */
static bool drop_unwritten(Buffer *copy) {
    static const uint8_t longest_padding[256];
    size_t zeros = 0;

    while (zeros + sizeof(longest_padding) <= copy->count &&
           memcmp(copy->items + zeros, longest_padding, sizeof(longest_padding)) == 0)
        zeros += sizeof(longest_padding);
    if (zeros == 0)
        return false;

    while (zeros < copy->count && copy->items[zeros] == 0)
        zeros++;
    ARRAY_REMOVE(copy, 0, zeros);
    return true;
}

/* Records are whole words. */
static void reverse_words(uint8_t *bytes, size_t size) {
    uint64_t *words = (uint64_t *)bytes;

    for (size_t low = 0, high = size / sizeof(*words); low + 1 < high; low++, high--)
        words[low] = TAKE(words[high - 1], words[low]);
}

/* In place, by turning each round and then all. A wrapped ring's oldest is cut short, and left out.
 */
static void reverse_records(Buffer *copy) {
    Cursor cursor = cursor_over(buffer_bytes(copy));
    PerfRecord record;
    size_t size = 0;

    for (; perf_record_next(&cursor, &record) > 0; size += record.whole.size)
        reverse_words(copy->items + size, record.whole.size);
    reverse_words(copy->items, size);
    copy->count = size;
}

/* A retired thread's history can be kept for long. */
static void trim(Buffer *copy) {
    if (copy->count == 0) {
        array_clear(copy);
    } else if (copy->count < copy->capacity / 2) {
        uint8_t *smaller = realloc(copy->items, copy->count);

        *copy = smaller ? (Buffer){smaller, copy->count, copy->count} : *copy;
    }
}

bool ring_copy_finish(const Ring *ring, Buffer *copy) {
    bool wrapped;

    if (!ring_is_open(ring))
        return false;
    if (ring->kind == RING_AUX) {
        wrapped = !drop_unwritten(copy);
    } else {
        wrapped = -load_head(ring) + UNPUBLISHED_BYTES > ring->size;
        reverse_records(copy);
    }
    trim(copy);
    return wrapped;
}
