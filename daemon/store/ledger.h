/*
 * Each user's disk usage, and retention. New data must fit beside what cannot be evicted. It is
 * written first, and only then are that user's oldest recordings evicted. So a failed write evicts
 * nothing, and no user's recordings are evicted for another's. The ledger is checked against the
 * disk before it evicts or refuses anything.
 *
 * Any thread may call these. All but the last three block.
 */
#pragma once

#include "daemon/access/credentials.h"
#include "daemon/access/quota.h"
#include "daemon/store/usage.h"

typedef struct Ledger Ledger;

int ledger_new(int store_fd, Quota *quota, uint64_t max_age_ns, Ledger **ret);
void ledger_free(Ledger *ledger);

/* Brings one user's usage, or that of all who are known, into line with the disk. */
int ledger_scan(Ledger *ledger, uid_t owner);
void ledger_scan_all(Ledger *ledger);

/* Adds bytes about to be written to a charge, which may start zeroed. -EDQUOT if they don't fit. */
int ledger_reserve(Ledger *ledger, uid_t owner, Charge *charge, uint64_t bytes, Error *error);

/*
 * Renames a draft to `name`, syncs that, counts it in place of the reservation, and evicts. The
 * recording starts with one pin. -EEXIST if the name is taken.
 */
int ledger_commit(Ledger *ledger, uid_t owner, int user_fd, const char *draft, const char *name,
                  Charge *reserved);

/* Counts a binary that a session needs, in place of the reservation. */
int ledger_hold_image(Ledger *ledger, uid_t owner, FileSize file, const ImageName *name,
                      Charge *reserved);

/* With the last hold it is removed, unless a recording in the store links to it. */
void ledger_release_image(Ledger *ledger, uid_t owner, uint64_t inode);

/* Evicts down to the limit, after a binary was copied outside a draft. */
void ledger_make_room(Ledger *ledger, uid_t owner);

/* Removes a draft: now, or failing that with the next recording. */
void ledger_remove_draft(Ledger *ledger, uid_t owner, int user_fd, const char *draft);

/* Pinned or not. -ENOENT if the user has no such recording. */
int ledger_remove(Ledger *ledger, uid_t owner, const char *name);

/* Removes the recordings that are too old, and returns how long it is until the next will be. */
uint64_t ledger_expire(Ledger *ledger);

/* A recording with a pin is neither evicted nor expired. One that has gone is ignored. */
void ledger_pin(Ledger *ledger, uid_t owner, const char *name);
void ledger_unpin(Ledger *ledger, uid_t owner, const char *name);

/* The disk space of the users whose recordings `caller` may read. */
uint64_t ledger_bytes(Ledger *ledger, const Credentials *caller);
