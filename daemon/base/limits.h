/* The settings that bound what the daemon takes of its host. docs/configuration.md lists them. */
#pragma once

#include "common/error.h"

typedef enum Resource {
    RESOURCE_CONNECTIONS,
    RESOURCE_QUEUED_REPLIES,
    RESOURCE_SESSIONS,
    RESOURCE_THREADS,
    RESOURCE_OPEN_FILES,
    RESOURCE_RING_MEMORY,
    RESOURCE_SNAPSHOT_MEMORY,
    RESOURCE_WORKERS,
    RESOURCE_STORE,
    RESOURCE_COUNT,
} Resource;

/* Calls X(resource, key, unit) for each. The key is the total's; the other ends in "-per-user". */
// clang-format off
#define RESOURCE_TABLE(X)                                    \
    X(RESOURCE_CONNECTIONS, "max-connections", count)        \
    X(RESOURCE_QUEUED_REPLIES, "max-queued-replies", size)   \
    X(RESOURCE_SESSIONS, "max-sessions", count)              \
    X(RESOURCE_THREADS, "max-threads", count)                \
    X(RESOURCE_OPEN_FILES, "max-open-files", count)          \
    X(RESOURCE_RING_MEMORY, "max-ring-memory", size)         \
    X(RESOURCE_SNAPSHOT_MEMORY, "max-snapshot-memory", size) \
    X(RESOURCE_WORKERS, "max-workers", count)                \
    X(RESOURCE_STORE, "max-store-size", size)
// clang-format on

typedef struct Limit {
    uint64_t total;
    uint64_t per_user;
} Limit;

/* Whatever is 0 is unset. */
typedef struct Limits {
    Limit resources[RESOURCE_COUNT];
    uint64_t recording_age_ns;
    uint64_t message_bytes;
    uint32_t message_depth;
    uint64_t request_ns;
} Limits;

/* Gives what is unset its default, which for memory and disk is a share of this host's. */
void limits_complete(Limits *limits, int store_fd);

int ring_check_size(uint64_t size, Error *error);

/*
 * What sessions hold for long must leave descriptors for snapshots and clients: a quarter of
 * RLIMIT_NOFILE. The further threads of one process must leave half, so that others can attach.
 */
typedef enum DescriptorReserve { RESERVE_LARGE = 2, RESERVE_SMALL = 4 } DescriptorReserve;

/* -EDQUOT if this new descriptor has come out of the reserve. */
int descriptors_check_reserve(DescriptorReserve divisor, int fd, Error *error);
