/*
 * Merges what the peers of an Alertmanager cluster list, and says which alerts are due.
 *
 * The peers need not agree. One may list an alert that has since resolved, or has fired again. One
 * may not have heard of a silence yet. And where two replicas of Prometheus send the same alert,
 * each peer may have its own startsAt for it. A Firing is the latest time that an alert began to
 * fire, as far as any peer knows, and it is due once.
 */
#pragma once

#include "client/alerts/batch.h"
#include "client/alerts/config.h"

typedef struct Firing Firing;

/* A zeroed one is empty. */
typedef struct Firings {
    Firing *by_key;
} Firings;

void firings_clear(Firings *firings);

/* Takes alerts out of `listing`, which is all that this peer lists now. */
int firings_update(Firings *firings, size_t peer, AlertBatch *listing);

/* The peer does not answer. Until it does, its last listing neither brings nor silences alerts. */
void firings_lose_sight(Firings *firings, size_t peer);

typedef struct Due {
    AlertBatch batch;        /* Copies of those that a peer has active, and none suppressed. */
    ARRAY(uint64_t) aliases; /* The identities that other peers have for these or earlier ones. */
    uint64_t active;         /* How many alerts there are, due or not. */
    uint64_t suppressed;
} Due;

void due_clear(Due *due);

/* They stay due until firings_confirm(), which must come before the next update. */
int firings_collect(const Firings *firings, Due *ret);
void firings_confirm(Firings *firings);
