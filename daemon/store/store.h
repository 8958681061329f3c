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
    char *path;   /* Absolute. */
    int fd;       /* Keeps its number when the store is created anew. */
    int watch_fd; /* An inotify instance on the users' directories, or -1. */
    Ledger *ledger;
} Store;

/* Creates the directory if need be, and locks it against other daemons. */
int store_open(const char *path, Store *ret, Error *error);

/* Once, before any other use: clears out leftovers, and counts what is there. */
int store_load(Store *store, Quota *quota, uint64_t max_age_ns, Error *error);

void store_close(Store *store);

/* Whether `path` still leads to the directory that is open: nobody has moved or removed it. */
bool store_is_in_place(const Store *store);

/* If it is not in place, creates it anew, or opens what has taken its place. */
int store_check(const Store *store, Error *error);

/* Checks the store, and returns a descriptor of the user's directory, creating it if need be. */
int store_open_user_dir(const Store *store, uid_t owner, Error *error);

/* A user's directory is named after the uid. */
bool store_is_user_dir(const char *name, uid_t *ret_owner);

/* Whether a path can go into a reply. Varlink's strings are UTF-8. */
bool store_can_name(const char *path);

/* "20261225T043257.317Z-SESSION", with a number after it from the second attempt on. */
char *store_name_recording(const Manifest *manifest, unsigned attempt);

/* The start of such a name, in which times sort as text. Empty if it is no such name. */
TimeText store_time_in(const char *name);

typedef struct DraftName {
    char text[32];
} DraftName;

/* Each call returns a new name. */
DraftName store_name_draft(void);
DraftName store_name_held(void);

/*
 * A pinned recording is neither evicted nor expired. Each starts with one pin, which whoever
 * committed the draft must take off. These two do not block.
 */
void store_pin(const Store *store, const char *path);
void store_unpin(const Store *store, const char *path);

/* Takes those that are no longer on disk off the list. */
void store_drop_missing(RecordingInfos *recordings);

/* Takes a recording's path, or for one of the caller's own its name. -ENOENT if they have none. */
int store_remove(const Store *store, const Credentials *caller, const char *recording,
                 char **ret_path, Error *error);
