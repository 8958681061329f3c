/*
 * The daemon's settings, from its optional configuration file. Like the log and the limits beside
 * it, this knows nothing of sessions, and any part of the daemon may use it.
 */
#pragma once

#include <sys/types.h>

#include "daemon/base/command.h"
#include "daemon/base/limits.h"

typedef struct Config {
    char *socket;
    char *socket_group; /* NULL: "pttrace" if there is such a group and we are root. */
    mode_t socket_mode;
    char *alerts_user; /* NULL: "pttrace-alerts" if there is such a user. */
    char *store;
    uint64_t grace_period_ns;
    uint64_t worker_timeout_ns;
    uint64_t buffer_bytes;
    bool hooks;       /* History may come from the shared hooks. */
    bool read_memory; /* A user's workers may be handed their processes' memory. */
    Command after_recording;
    char *drop_ins; /* sessions.d, beside the file. NULL for a user without a home. */
    Limits limits;
} Config;

/* With a NULL path, reads the default file if there is one. Leaves `socket` and `store` unset
 * unless the file sets them. */
int config_load(const char *path, Config *ret, Error *error);

/* Gives `socket` and `store` their defaults, which differ for root and for other users. */
int config_complete(Config *config, Error *error);

void config_clear(Config *config);
