/* The runtime's side of the trail area. */
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "client/runtime/runtime.h"

enum { DESCRIPTORS_TO_TRY = 4, FILE_STATE = 2 };

Held held_take(int fd) {
    struct stat status;

    return fstat(fd, &status) < 0 ? (Held){-1} : (Held){fd, status.st_dev, status.st_ino};
}

bool held_is_ours(const Held *held) {
    Held now = held_take(held->fd);

    return now.fd >= 0 && now.device == held->device && now.inode == held->inode;
}

static void *map(uint64_t offset, size_t bytes) {
    int flags = runtime.to_file ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags,
                        runtime.to_file ? -1 : runtime.area.fd, (off_t)offset);

    /* Only now, or another thread could swap the descriptor between the check and the mapping. */
    if (!runtime.to_file && !held_is_ours(&runtime.area)) {
        if (memory != MAP_FAILED)
            munmap(memory, bytes);
        errno = EBADF;
        return NULL;
    }
    if (memory == MAP_FAILED)
        return NULL;

    madvise(memory, bytes, MADV_DONTDUMP);
    return memory;
}

static TrailControl *map_control(int fd) {
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    runtime.area = held_take(fd);
    runtime.ring_room = trail_ring_room((uint64_t)status.st_size);
    return runtime.ring_room > 0 ? map(0, TRAIL_HEAD_BYTES) : NULL;
}

/* The area that this process had before its exec, or that `ptctl run` made for it. */
static int find_inherited(void) {
    if (getauxval(AT_SECURE))
        return -ENOENT;

    for (int fd = TRAIL_FIRST_DESCRIPTOR; fd < TRAIL_FIRST_DESCRIPTOR + DESCRIPTORS_TO_TRY; fd++) {
        int seals = fcntl(fd, F_GET_SEALS);
        TrailHeader header;

        if (seals >= 0 && seals & F_SEAL_SHRINK &&
            syscall(SYS_pread64, fd, &header, sizeof(header), 0) == sizeof(header) &&
            header.magic == TRAIL_AREA_MAGIC && header.pid == (uint32_t)runtime.pid)
            return fd;
    }
    return -ENOENT;
}

int area_open(void) {
    int inherited = find_inherited();

    runtime.control = map_control(inherited >= 0 ? inherited : trail_area_create());
    if (!runtime.control)
        return -ENOMEM;

    area_keep_across_exec(false);
    names_adopt();
    modules_list_all();
    runtime.control->header.adopted_tsc = __builtin_ia32_rdtsc();
    return 0;
}

int area_open_private(void) {
    runtime.ring_room = FILE_RING_BYTES;
    runtime.control = map(0, TRAIL_HEAD_BYTES);
    if (!runtime.control)
        return -ENOMEM;

    runtime.control->header.ring_bytes = FILE_RING_BYTES;
    runtime.control->header.state = FILE_STATE;
    return 0;
}

int area_renew(void) {
    TrailControl *parents = runtime.control;

    if (held_is_ours(&runtime.area))
        syscall(SYS_close, runtime.area.fd);

    TrailControl *own = map_control(trail_area_create());
    if (!own)
        return -ENOMEM;

    memcpy(names_in(own), names_in(parents), names_used());
    own->header.names_used = names_used();
    own->header.adopted_tsc = __builtin_ia32_rdtsc();

    /* In the same place, for the sake of a hook that a signal handler's fork() has interrupted. */
    void *moved =
        mremap(own, TRAIL_HEAD_BYTES, TRAIL_HEAD_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, parents);
    if (moved == MAP_FAILED)
        return -ENOMEM;

    modules_list_all();
    return 0;
}

void area_keep_across_exec(bool keep) {
    HUSHED;

    if (held_is_ours(&runtime.area))
        fcntl(runtime.area.fd, F_SETFD, keep ? 0 : FD_CLOEXEC);
}

/* A smaller mapping is left in place: a hook that a signal has interrupted may still use it. */
int area_map_ring(Ring *ring, size_t bytes) {
    if (bytes < TRAIL_MIN_RING_BYTES || bytes > runtime.ring_room || bytes & (bytes - 1))
        return -EINVAL;
    if (bytes <= ring->mapped_bytes)
        return 0;

    uint64_t offset = trail_ring_offset(runtime.ring_room, (uint32_t)(ring - runtime.rings));
    TrailEvent *events = map(runtime.to_file ? 0 : offset, bytes);
    if (!events)
        return negative_errno();

    ring->events = events;
    ring->mapped_bytes = bytes;
    return 0;
}

/* A daemon that is killed cannot switch us off, but its lock goes with it. */
void area_check_daemon(uint32_t state) {
    struct flock lock = {.l_type = F_WRLCK};
    HUSHED;

    if (held_is_ours(&runtime.area) && fcntl(runtime.area.fd, F_OFD_GETLK, &lock) == 0 &&
        lock.l_type == F_UNLCK)
        atomic_compare_exchange_strong(&runtime.control->header.state, &state, 0);
}

/* The daemon hears of each change of a thread's name, even one to the same. That takes no socket,
 * works in any container, and lets the daemon sleep. */
void wake_daemon(void) {
    char name[16];

    if (prctl(PR_GET_NAME, name) == 0)
        prctl(PR_SET_NAME, name);
}
