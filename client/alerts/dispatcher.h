/*
 * Stands between the threads that bring alerts and the daemon. It drops repeats and queues the
 * other alerts for a thread of its own, so that no sender waits for a slow snapshot. An alert that
 * comes to nothing is retried for a while, and only one that was carried out makes later ones
 * repeats.
 */
#pragma once

#include "client/alerts/action.h"
#include "client/alerts/batch.h"

typedef struct Dispatcher Dispatcher;

int dispatcher_new(const AlertsConfig *config, Dispatcher **ret, Error *error);

/* Gives each queued alert its first try. If that takes too long, it returns false and frees
 * nothing. */
bool dispatcher_finish(Dispatcher *dispatcher);

/*
 * Takes alerts out of `batch`, and waits a moment for them. Returns 1 if all have had their
 * first try, and 0 if not. After a failure the sender should send them again. Any thread may call
 * this.
 */
int dispatcher_submit(Dispatcher *dispatcher, AlertBatch *batch, Error *error);

/* Makes a repeat of any alert with this alert_identity() from now on. */
void dispatcher_ignore(Dispatcher *dispatcher, uint64_t identity);

uint64_t dispatcher_count(const Dispatcher *dispatcher, Outcome outcome);
