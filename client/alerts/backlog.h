/*
 * The alerts that are not done with: those that wait for their first try, in order of arrival, and
 * those that came to nothing and wait for a retry. Each retry waits twice as long as the last.
 */
#pragma once

#include "client/alerts/action.h"
#include "common/hash.h"

#define BACKLOG_MAX_BYTES (16 * MIB)

enum { MAX_RETRIES = 8 };

typedef struct Pending {
    Alert alert;
    Attempt attempt;
    uint64_t identity;
    size_t bytes;
    bool running; /* It is in no queue while it is being tried. */
    uint64_t due_ns;
    struct Pending *prev, *next;
    UT_hash_handle hh;
} Pending;

/* A zeroed one is empty. */
typedef struct Backlog {
    Pending *queues[MAX_RETRIES + 1]; /* By the number of retries, so each is in order of due_ns. */
    Pending *by_identity;
    size_t bytes;
} Backlog;

Pending *backlog_find(const Backlog *backlog, uint64_t identity);

/* Takes over `alert`. Alerts that wait for a retry make way for it; -ENOBUFS if that is no help. */
int backlog_add(Backlog *backlog, Alert *alert, uint64_t identity);

/* Sends one that waits for a retry back to its first try. */
void backlog_restart(Backlog *backlog, Pending *pending);

/* The alert that is due first, or NULL. First tries come before all retries. */
Pending *backlog_next(const Backlog *backlog);

/* After backlog_begin(), call one of the other two. All retries together span `window_ns`. */
void backlog_begin(Backlog *backlog, Pending *pending);
void backlog_retry(Backlog *backlog, Pending *pending, uint64_t window_ns);
void backlog_remove(Backlog *backlog, Pending *pending);

/* Gives up one that waits for a retry, and logs why. */
void backlog_abandon(Backlog *backlog, Pending *pending, const char *why);
