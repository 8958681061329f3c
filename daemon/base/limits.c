#include "daemon/base/limits.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include "common/json.h"
#include "common/quantity.h"

#define RING_MAX_BYTES GIB

static uint64_t store_default(int store_fd) {
    struct statvfs disk;

    if (fstatvfs(store_fd, &disk) < 0 || disk.f_blocks == 0)
        return 16 * GIB;
    return MIN(16 * GIB, disk.f_blocks * disk.f_frsize / 2);
}

void limits_complete(Limits *limits, int store_fd) {
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t disk = store_default(store_fd);
    const Limit defaults[RESOURCE_COUNT] = {
        [RESOURCE_CONNECTIONS] = {4096, 512},
        [RESOURCE_QUEUED_REPLIES] = {256 * MIB, 64 * MIB},
        [RESOURCE_SESSIONS] = {8192, 2048},
        [RESOURCE_THREADS] = {65536, 16384},
        [RESOURCE_OPEN_FILES] = {131072, 32768},
        [RESOURCE_RING_MEMORY] = {memory / 3, memory / 4},
        [RESOURCE_SNAPSHOT_MEMORY] = {memory / 3, memory / 4},
        [RESOURCE_WORKERS] = {256, 32},
        [RESOURCE_STORE] = {disk, disk / 2},
    };

    /* Raising one of a pair takes the other up with it. */
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        Limit *limit = &limits->resources[resource];
        const Limit *usual = &defaults[resource];

        limit->total = limit->total ?: MAX(usual->total, limit->per_user + limit->per_user / 4);
        limit->per_user = limit->per_user ?: MAX(usual->per_user, limit->total / 4);
    }
    limits->recording_age_ns = limits->recording_age_ns ?: NS_PER_S * 60 * 60 * 24 * 30;
    limits->message_bytes = limits->message_bytes ?: 64 * KIB;
    limits->message_depth = limits->message_depth ?: JSON_MAX_DEPTH;
    limits->request_ns = limits->request_ns ?: 10 * NS_PER_S;
}

int ring_check_size(uint64_t size, Error *error) {
    if (size > RING_MAX_BYTES)
        return error_set(error, -EINVAL, "%s is over the limit of %s for one ring",
                         format_size(size).text, format_size(RING_MAX_BYTES).text);
    return 0;
}

/* The kernel hands out the lowest number that is free, so a high one means that few are left. */
int descriptors_check_reserve(DescriptorReserve divisor, int fd, Error *error) {
    struct rlimit limit;

    if (fd < 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
        (rlim_t)fd < limit.rlim_cur - limit.rlim_cur / divisor)
        return 0;
    return error_set(error, -EDQUOT,
                     "the daemon keeps its last descriptors for snapshots; raise its LimitNOFILE=");
}
