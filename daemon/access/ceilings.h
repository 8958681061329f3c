/* The settings that bound what the daemon takes of its host. docs/configuration.md lists them. */
#pragma once

#include "daemon/access/quota.h"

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
