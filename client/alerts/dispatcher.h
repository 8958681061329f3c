/*
 * Stands between the threads that answer HTTP and the daemon. It drops repeats and queues the other
 * alerts for a thread of its own, so that no sender waits for a slow snapshot.
 */
#pragma once

#include "client/alerts/action.h"

typedef struct Dispatcher Dispatcher;

int dispatcher_new(const AlertsConfig *config, Dispatcher **ret);

/* Finishes what is queued. If that takes too long, it returns false and frees nothing. */
bool dispatcher_finish(Dispatcher *dispatcher);

/*
 * Takes alerts out of `webhook`, and waits a moment for them. Returns 1 if all are done with, and 0
 * if some are still under way. After a failure the sender should try again: no alert counts as
 * seen that has not reached the daemon. Any thread may call this.
 */
int dispatcher_submit(Dispatcher *dispatcher, Webhook *webhook, Error *error);

uint64_t dispatcher_count(const Dispatcher *dispatcher, Outcome outcome);
