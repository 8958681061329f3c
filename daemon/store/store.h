/*
 * The store holds all that the daemon keeps on disk. A recording is written as a draft (draft.h),
 * synced, and renamed into place. Binaries are copied once for each user (images.h), and
 * recordings hold hard links to them. The ledger (ledger.h) counts the space and evicts the oldest.
 *
 *     STORE/UID/                  a user's directory, with their recordings
 *     STORE/UID/.images/CHECKSUM  that user's binaries
 *     STORE/UID/.held-*           a hard link to a binary that a session needs
 *     STORE/UID/.draft-*          unfinished work; it and .held-* are removed at the next start
 *     STORE/.sessions/            what to attach to again after a restart (saved-sessions.h)
 *     STORE/.triggers             what Arm has asked for (trigger/standing.h)
 *
 * The daemon owns all of it, and an ACL lets each user read their own directory. So root never
 * writes where a user could swap a path. Everything here blocks, and any thread may call it.
 */
#pragma once

#include "daemon/store/ledger.h"
#include "proto/control.h"

#define STORE_IMAGES ".images"
#define STORE_HELD_PREFIX ".held-"
#define STORE_DRAFT_PREFIX ".draft-"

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

/* Returns a descriptor of the user's directory, creating it if need be. */
int store_open_user_dir(const Store *store, uid_t owner, Error *error);

typedef struct DraftName {
    char text[32];
} DraftName;

/* Each call returns a new name. */
DraftName store_name_draft(void);
DraftName store_name_held(void);

/* The recordings that `caller` may read, oldest first. */
int store_list(const Store *store, const Credentials *caller, RecordingInfos *ret, Error *error);

/* Takes a recording's path, or for one of the caller's own its name. -ENOENT if they have none. */
int store_remove(const Store *store, const Credentials *caller, const char *recording,
                 char **ret_path, Error *error);
