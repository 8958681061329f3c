/*
 * Runs a command as a transient service. A child of the daemon would inherit its sandbox, and so
 * have no network and no home; a child of systemd inherits nothing.
 */
#pragma once

#include "daemon/access/credentials.h"

/* One run of a command. */
typedef struct Launch {
    Credentials user;
    Strings arguments;
    Strings environment;
    uint64_t timeout_ns;
} Launch;

/* Whether this process is a service of the system's systemd. */
bool transient_is_possible(void);

/* Blocks until the command has ended, or `stop_fd` is readable, which leaves it running. */
int transient_run(const Launch *launch, int stop_fd, Error *error);
