/*
 * The store holds all that the daemon keeps on disk:
 *
 *     STORE/UID/                  a shelf: one user's recordings
 *     STORE/UID/.images/CHECKSUM  that user's binaries, once; recordings hold hard links to them
 *     STORE/UID/.held-*           a hard link to a binary that a session needs
 *     STORE/UID/.draft-*          unfinished work; this and the last go at the next start
 *     STORE/.sessions/            what to attach to again after a restart
 *
 * The daemon owns all of it, and an ACL lets the shelf's user read. So root never writes where a
 * user could swap a path, and no user can read or alter another's binaries.
 *
 * Everything here blocks, and any thread may call it.
 */
#pragma once

#include "daemon/store/ledger.h"
#include "proto/control.h"

#define SHELF_IMAGES ".images"
#define SHELF_HELD_PREFIX ".held-"
#define SHELF_DRAFT_PREFIX ".draft-"

typedef struct Store {
    char *path; /* Absolute. */
    int fd;
    Ledger *ledger;
} Store;

/* Creates the directory if need be, and locks it against other daemons. */
int store_open(const char *path, Store *ret, Error *error);

/* Once, before any other use: clears out leftovers, and counts what is there. */
int store_load(Store *store, Quota *quota, uint64_t max_age_ns, Error *error);

void store_close(Store *store);

/* Returns a descriptor of the user's shelf, creating it if need be. */
int store_open_shelf(const Store *store, uid_t owner, Error *error);

typedef struct DraftName {
    char text[32];
} DraftName;

/* Each gives a name that no other has. */
DraftName store_name_draft(void);
DraftName store_name_held(void);

/* The recordings that `caller` may read, oldest first. */
int store_list(const Store *store, const Credentials *caller, RecordingInfos *ret, Error *error);

/* Takes a recording's path, or for one of the caller's own its name. -ENOENT if they have none. */
int store_remove(const Store *store, const Credentials *caller, const char *recording,
                 char **ret_path, Error *error);
