/*
 * What each user's shelf holds, and retention. A user's new data is weighed against what could not
 * be removed, and written; only then do that user's oldest recordings go. So a recording that
 * fails costs none, and nobody's go for another's sake.
 *
 * Any thread may call these. All but the last two block.
 */
#pragma once

#include "daemon/access/credentials.h"
#include "daemon/access/quota.h"

typedef struct Ledger Ledger;

int ledger_new(int store_fd, Quota *quota, uint64_t max_age_ns, Ledger **ret);
void ledger_free(Ledger *ledger);

/* Clears out what an earlier daemon left unfinished there, and counts the rest. */
int ledger_load_shelf(Ledger *ledger, uid_t owner);

/* Adds to a charge, which may start zeroed, for bytes about to be written. -EDQUOT if they cannot
 * fit. */
int ledger_reserve(Ledger *ledger, uid_t owner, Charge *charge, uint64_t bytes, Error *error);

/* Each of these two takes the place of the reservation. A recording also makes room. */
void ledger_add_recording(Ledger *ledger, uid_t owner, const char *name, Charge *reserved);
void ledger_hold_image(Ledger *ledger, uid_t owner, Charge *reserved);

/* For binaries that are held for no recording in particular. */
void ledger_make_room(Ledger *ledger, uid_t owner);

/* Gives one of the shelf's binaries another name, unless it has just gone. Needs a reservation. */
int ledger_link_image(Ledger *ledger, uid_t owner, int shelf_fd, const char *shared,
                      const char *held);

/* For a binary that no session needs any longer. It goes, unless a recording has it. */
void ledger_release_image(Ledger *ledger, uid_t owner, uint64_t bytes);

/* Removes a draft: now, or failing that with the next recording. */
void ledger_scrap(Ledger *ledger, uid_t owner, int shelf_fd, const char *draft);

/* -ENOENT if the shelf has no such recording. */
int ledger_remove(Ledger *ledger, uid_t owner, const char *name);

/* Removes the recordings that are too old, and returns how long it is until the next will be. */
uint64_t ledger_expire(Ledger *ledger);

bool ledger_holds(Ledger *ledger, uid_t owner, const char *name);

/* The disk space of the shelves that `caller` may read. */
uint64_t ledger_bytes(Ledger *ledger, const Credentials *caller);
