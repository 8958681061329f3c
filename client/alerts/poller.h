/*
 * Polls the peers of an Alertmanager cluster on a thread of its own, and gives the dispatcher each
 * alert when it is due (firings.h).
 *
 * Each round asks all peers at once, and acts when they have answered. It waits only a moment for a
 * slow one, whose request then runs on through later rounds until its own deadline.
 */
#pragma once

#include "client/alerts/dispatcher.h"

typedef struct Poller Poller;

/* Checks the URLs and reads the files that the settings name, but does not poll yet. */
int poller_new(const AlertsConfig *config, Dispatcher *dispatcher, Poller **ret, Error *error);
int poller_start(Poller *poller, Error *error);

/* Stops it first. Takes NULL. */
void poller_free(Poller *poller);

typedef struct PeerFigures {
    const char *name;
    _Atomic bool up; /* Its last poll succeeded. */
    _Atomic uint64_t polls;
    _Atomic uint64_t failures;
} PeerFigures;

typedef struct PollFigures {
    PeerFigures peers[MAX_ALERTMANAGERS];
    size_t peer_count;
    _Atomic uint64_t active; /* This host's alerts, as of the last round. */
    _Atomic uint64_t suppressed;
} PollFigures;

/* Any thread may read these. */
const PollFigures *poller_figures(const Poller *poller);
