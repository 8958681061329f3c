/* Looking at what a trigger has done to a process. */
#pragma once

#include "tests/guest/support/guest.h"

/*
 * Starts a program as Alice, and returns once it has printed "ready" and waits for input. The
 * daemon then takes its start-up to be over, and uses uprobes from the first.
 */
Child *start_idle(const char *path);

/* The waiting alone, for a process that reads standard input. */
void await_idle(pid_t pid);

typedef ARRAY(uint64_t) Offsets;

/*
 * The offsets in a file at which the process has an int3 instead. The process must have mapped the
 * file's code under this path, and nothing else in it may differ.
 */
Offsets breakpoints_in(const Child *process, const char *path);

/* The path of the first recording of one of Alice's sessions, or NULL while there is none. */
const char *first_recording(const char *session);
