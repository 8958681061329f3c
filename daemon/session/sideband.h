/*
 * The kernel's running report of a process's mappings, threads and names, read on the loop. It
 * comes from a perf ring on each thread if the session has those anyway, and otherwise from the
 * hooks.
 */
#pragma once

#include "daemon/session/session.h"

/* Takes the history's news from now on. */
void sideband_listen(Session *session);

/* Reads the thread's sideband from now on, as it comes. */
int sideband_watch(Thread *thread);
void sideband_unwatch(Thread *thread);

/* Reads all that is waiting now. Only the mapping thread's own ring tells of a mapping. */
void sideband_drain_all(Session *session);

/*
 * Whether the owner could still see the process at that moment. An exec that changes its rights
 * ends its events, and the kernel does not do that to probes. What is uncertain counts as no.
 */
bool sideband_was_attached(Session *session, uint64_t time_ns);
