/* Holds a command where its libraries are loaded and its own code has not run, to place probes. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

/* For a child that has not yet exec'ed. */
int entry_seize(pid_t pid, Error *error);

/* Lets it exec and run to its entry point. -ESRCH if it exits first; it is then left a zombie. */
int entry_await(pid_t pid, Error *error);

void entry_release(pid_t pid);
