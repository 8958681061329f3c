/* What the tests of history share. They drive tests/programs/waits.c, here and in the guest. */
#pragma once

#include "tests/system/sampling.h"

#define NO_HOOKS "hooks = no"

/* Skips the test unless the daemon then has the shared hooks. */
Child *daemon_start_with_hooks(const char *configuration);

/* The daemon's history workers, as a list of pids. */
char *history_workers(const Child *daemon);

/* The first of the report's long waits with this function in its stack, or NULL. */
json_object *long_wait_in(json_object *report, const char *function);
size_t count_long_waits(json_object *report, const char *function);

/* The manifest's first gap of this kind, or NULL. */
json_object *gap_in(const char *recording, const char *kind);

/* Has the reader wait on a new FIFO for long, until the writer wakes it. Returns the FIFO's path.
 */
const char *pass_through_fifo(Child *reader, Child *writer);
