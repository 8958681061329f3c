#include "daemon/engine/trail-area.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

/* What one snapshot copies, however many rings the process claims to have. */
#define COPY_MAX_BYTES GIB

enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL, PAGE_BYTES = 4096 };

typedef ARRAY(TrailSlot) Slots;

/* By its device, which asks no file system that could hang, and which huge pages do not share. */
static bool is_plain_memfd(int path_fd) {
    _cleanup_close_ int own_fd = memfd_create("comparison", MFD_CLOEXEC);
    struct statx theirs, ours;

    return statx(own_fd, "", AT_EMPTY_PATH, 0, &ours) == 0 &&
           statx(path_fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &theirs) == 0 &&
           theirs.stx_dev_major == ours.stx_dev_major && theirs.stx_dev_minor == ours.stx_dev_minor;
}

static int reopen_sealed(int path_fd, uint64_t *ret_size, Error *error) {
    struct stat status;
    char path[32];

    if (!is_plain_memfd(path_fd))
        return error_set(error, -EOPNOTSUPP, "libpttrail's descriptor is not plain shared memory");

    /* The process could hold a lease, and opening would then wait for it. */
    snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
    _cleanup_close_ int fd = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        error_format(error, negative_errno(), "cannot open libpttrail's memory");
        return -EOPNOTSUPP;
    }

    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &status) < 0)
        return error_set(error, -EOPNOTSUPP, "libpttrail's memory is not sealed");
    if ((uint64_t)status.st_size > TRAIL_AREA_MAX_BYTES)
        return error_set(error, -EOPNOTSUPP, "libpttrail's memory is larger than it ever makes it");

    *ret_size = (uint64_t)status.st_size;
    return TAKE_FD(fd);
}

/* The size is sealed, so these cannot come up short. If they fail, the recording will show it. */
static void load(int fd, uint64_t offset, void *data, size_t size) {
    if (pread(fd, data, size, (off_t)offset) != (ssize_t)size)
        memset(data, 0, size);
}

static bool store(const TrailArea *area, size_t offset, uint32_t value) {
    return pwrite(area->fd, &value, sizeof(value), (off_t)offset) == sizeof(value);
}

static void reset(const TrailArea *area) {
    store(area, offsetof(TrailHeader, state), 0);
    fallocate(area->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, TRAIL_HEAD_BYTES,
              (off_t)(TRAIL_SLOTS * area->ring_room));
}

int trail_area_open(int path_fd, pid_t inner_pid, uint64_t ring_bytes, TrailArea *ret,
                    Error *error) {
    TrailHeader header;
    uint64_t size;

    _cleanup_close_ int fd = reopen_sealed(path_fd, &size, error);
    if (fd < 0)
        return fd;

    load(fd, 0, &header, sizeof(header));
    if (header.magic != TRAIL_AREA_MAGIC || header.pid != (uint32_t)inner_pid ||
        trail_ring_room(size) == 0)
        return error_set(
            error, -EOPNOTSUPP,
            "the process has overwritten libpttrail's memory, or has a later libpttrail "
            "than this daemon");
    if (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return error_set(error, -EOPNOTSUPP,
                         "another session already records the process through libpttrail");

    TrailArea area = {fd, .ring_room = trail_ring_room(size)};
    area.ring_bytes = MIN(ring_bytes, area.ring_room);
    if (getrandom(&area.session, sizeof(area.session), GRND_INSECURE) < 0)
        return error_set_errno(error, negative_errno(), "cannot number the session");
    area.session = (area.session | UINT32_C(1) << 31) & ~TRAIL_PAUSED;

    reset(&area);
    if (!store(&area, offsetof(TrailHeader, ring_bytes), (uint32_t)area.ring_bytes))
        return error_set(error, -EOPNOTSUPP, "libpttrail's memory is sealed against writing");
    store(&area, offsetof(TrailHeader, threads_refused), 0);
    store(&area, offsetof(TrailHeader, request.state), TRAIL_REQUEST_NONE);
    store(&area, offsetof(TrailHeader, request.total), 0);

    area.fd = TAKE_FD(fd);
    *ret = area;
    return 0;
}

void trail_area_close(TrailArea *area) {
    reset(area);
    /* A worker that is just being started may still share the descriptor. */
    fcntl(area->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    closep(&area->fd);
}

void trail_area_run(const TrailArea *area) {
    store(area, offsetof(TrailHeader, state), area->session);
}

bool trail_area_take_request(const TrailArea *area, TrailRequest *ret) {
    load(area->fd, offsetof(TrailHeader, request), ret, sizeof(*ret));
    if (ret->state != TRAIL_REQUEST_MADE)
        return false;

    ret->reason[sizeof(ret->reason) - 1] = '\0';
    store(area, offsetof(TrailHeader, request.state), TRAIL_REQUEST_NONE);
    return true;
}

/* Slots that were last used in an earlier session come out empty. */
static int load_slots(const TrailArea *area, Slots *slots) {
    uint32_t used;

    load(area->fd, offsetof(TrailHeader, slots_used), &used, sizeof(used));
    used = MIN(used, TRAIL_SLOTS);
    if (used == 0)
        return 0;
    if (ARRAY_RESERVE(slots, used) < 0)
        return -ENOMEM;

    slots->count = used;
    load(area->fd, offsetof(TrailControl, slots), slots->items, used * sizeof(TrailSlot));
    ARRAY_FOREACH(slot, slots)
        if (slot->session != area->session)
            slot->head = 0;
    return 0;
}

/* How many events each ring may give. */
static uint64_t fair_share(const TrailCopy *copy, const Slots *slots) {
    for (uint64_t share = copy->area->ring_bytes / sizeof(TrailEvent);; share /= 2) {
        uint64_t total = 0;

        ARRAY_FOREACH(slot, slots)
            total += MIN(slot->head, share);
        if (total <= copy->max_bytes / sizeof(TrailEvent))
            return share;
    }
}

static int make_room(TrailCopy *copy, Slots *slots, uint64_t *ret_share) {
    if (load_slots(copy->area, slots) < 0)
        return -ENOMEM;

    *ret_share = fair_share(copy, slots);
    for (size_t i = 0; i < slots->count; i++)
        if ((i == copy->rings.count && ARRAY_PUSH(&copy->rings, (TrailRingCopy){0}) < 0) ||
            ARRAY_RESERVE(&copy->rings.items[i].events, MIN(slots->items[i].head, *ret_share)) < 0)
            return -ENOMEM;
    return 0;
}

/* With room for a ring or so to fill before the pause. */
uint64_t trail_copy_plan(TrailCopy *copy) {
    _cleanup_(array_clear) Slots slots = {0};

    if (!copy->area || load_slots(copy->area, &slots) < 0)
        return 0;

    uint64_t bytes = copy->area->ring_bytes;
    ARRAY_FOREACH(slot, &slots)
        bytes += MIN(slot->head, copy->area->ring_bytes / sizeof(TrailEvent)) * sizeof(TrailEvent);
    return copy->max_bytes = MIN(bytes + bytes / 4, COPY_MAX_BYTES);
}

int trail_copy_prepare(TrailCopy *copy) {
    _cleanup_(array_clear) Slots slots = {0};
    uint64_t share;

    if (!copy->area)
        return 0;
    if (make_room(copy, &slots, &share) < 0)
        return -ENOMEM;

    for (size_t i = 0; i < slots.count; i++)
        for (size_t at = 0; at < MIN(slots.items[i].head, share);
             at += PAGE_BYTES / sizeof(TrailEvent))
            ((volatile TrailEvent *)copy->rings.items[i].events.items)[at].what = 0;
    load(copy->area->fd, 0, &copy->header, sizeof(copy->header));
    return 0;
}

void trail_copy_freeze(const TrailCopy *copy) {
    if (copy->area)
        store(copy->area, offsetof(TrailHeader, state), copy->area->session | TRAIL_PAUSED);
}

static void copy_ring(const TrailArea *area, uint32_t number, const TrailSlot *slot, uint64_t count,
                      TrailRingCopy *ring) {
    uint64_t start = trail_ring_offset(area->ring_room, number);
    uint64_t capacity = area->ring_bytes / sizeof(TrailEvent);

    ring->tid = (pid_t)slot->tid;
    ring->first_index = slot->head - count;
    while (ring->events.count < count) {
        uint64_t place = (ring->first_index + ring->events.count) % capacity;
        uint64_t part = MIN(count - ring->events.count, capacity - place);

        load(area->fd, start + place * sizeof(TrailEvent), ring->events.items + ring->events.count,
             part * sizeof(TrailEvent));
        ring->events.count += part;
    }
}

static int copy_names(TrailCopy *copy) {
    uint32_t used;

    load(copy->area->fd, offsetof(TrailHeader, names_used), &used, sizeof(used));
    used = MIN(used, TRAIL_NAMES_BYTES);
    if (used <= 1)
        return 0;
    if (ARRAY_RESERVE(&copy->names, used) < 0)
        return -ENOMEM;

    copy->names.count = used;
    load(copy->area->fd, TRAIL_NAMES_OFFSET, copy->names.items, used);
    return 0;
}

int trail_copy_take(TrailCopy *copy) {
    _cleanup_(array_clear) Slots slots = {0};
    uint64_t share;

    if (!copy->area)
        return 0;

    int r = make_room(copy, &slots, &share);
    for (uint32_t i = 0; r >= 0 && i < slots.count; i++)
        copy_ring(copy->area, i, &slots.items[i], MIN(slots.items[i].head, share),
                  &copy->rings.items[i]);
    trail_area_run(copy->area);
    return r < 0 ? r : copy_names(copy);
}

void trail_copy_clear(TrailCopy *copy) {
    ARRAY_FOREACH(ring, &copy->rings)
        array_clear(&ring->events);
    array_clear(&copy->rings);
    array_clear(&copy->names);
}
