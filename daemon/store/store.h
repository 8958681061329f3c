/*
 * The store holds all that the daemon keeps on disk:
 *
 *     STORE/UID/                  a shelf: one user's recordings
 *     STORE/UID/.images/CHECKSUM  that user's binaries, once; recordings hold hard links to them
 *     STORE/UID/.draft-*          unfinished work, removed at the next start
 *
 * The daemon owns all of it, and an ACL lets the shelf's user read. So root never writes where a
 * user could swap a path, and no user can read or alter another's binaries.
 *
 * Everything here blocks, and any thread may call it.
 */
#pragma once

#include "daemon/access/credentials.h"
#include "proto/control.h"

#define SHELF_IMAGES ".images"
#define SHELF_DRAFT_PREFIX ".draft-"

typedef struct Store {
    char *path; /* Absolute. */
    int fd;
} Store;

/* Creates the directory if need be, locks it against other daemons, and clears out leftovers. */
int store_open(const char *path, Store *ret, Error *error);
void store_close(Store *store);

/* Returns a descriptor of the user's shelf, creating it if need be. */
int store_open_shelf(const Store *store, uid_t owner, Error *error);

typedef struct DraftName {
    char text[32];
} DraftName;

/* A name that no other draft has. */
DraftName store_name_draft(void);

/* The recordings that `caller` may read, oldest first. */
int store_list(const Store *store, const Credentials *caller, RecordingInfos *ret, Error *error);

/* The disk space that those recordings take, with each shared binary counted once. */
int store_measure(const Store *store, const Credentials *caller, uint64_t *ret_bytes, Error *error);
