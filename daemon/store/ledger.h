/*
 * Each user's disk usage, and retention. New data must fit beside what cannot be evicted. It is
 * written first, and only then are that user's oldest recordings evicted. So a failed write evicts
 * nothing, and no user's recordings are evicted for another's. Any thread may call these; all but
 * the last two block.
 */
#pragma once

#include "daemon/access/credentials.h"
#include "daemon/access/quota.h"

typedef struct Ledger Ledger;

int ledger_new(int store_fd, Quota *quota, uint64_t max_age_ns, Ledger **ret);
void ledger_free(Ledger *ledger);

/* Removes the drafts that an earlier daemon left in the user's directory, and counts the rest. */
int ledger_load_user(Ledger *ledger, uid_t owner);

/* Adds bytes about to be written to a charge, which may start zeroed. -EDQUOT if they don't fit. */
int ledger_reserve(Ledger *ledger, uid_t owner, Charge *charge, uint64_t bytes, Error *error);

/* Both release the reservation and count what was written. Adding a recording also evicts. */
void ledger_add_recording(Ledger *ledger, uid_t owner, const char *name, Charge *reserved);
void ledger_hold_image(Ledger *ledger, uid_t owner, Charge *reserved);

/* Evicts down to the limit, after a binary was copied outside a draft. */
void ledger_make_room(Ledger *ledger, uid_t owner);

/* Links `held` to the binary `shared`, unless that was just removed. Needs a reservation. */
int ledger_link_image(Ledger *ledger, uid_t owner, int user_fd, const char *shared,
                      const char *held);

/* For a binary that no session needs any longer. It is removed unless a recording links to it. */
void ledger_release_image(Ledger *ledger, uid_t owner, uint64_t bytes);

/* Removes a draft: now, or failing that with the next recording. */
void ledger_remove_draft(Ledger *ledger, uid_t owner, int user_fd, const char *draft);

/* -ENOENT if the user has no such recording. */
int ledger_remove(Ledger *ledger, uid_t owner, const char *name);

/* Removes the recordings that are too old, and returns how long it is until the next will be. */
uint64_t ledger_expire(Ledger *ledger);

bool ledger_holds(Ledger *ledger, uid_t owner, const char *name);

/* The disk space of the users whose recordings `caller` may read. */
uint64_t ledger_bytes(Ledger *ledger, const Credentials *caller);
