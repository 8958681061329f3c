/* A recording while it is being written. It appears whole, and on disk, or not at all. */
#pragma once

#include "daemon/store/store.h"

typedef struct Draft {
    const Store *store;
    uid_t owner;
    Manifest *manifest; /* Gains an entry for each file. */
    int user_fd;
    int fd;
    DraftName name;
    size_t files; /* Without its binaries. */
    Charge reserved;
} Draft;

#define DRAFT_NONE ((Draft){.user_fd = -1, .fd = -1})

int draft_begin(const Store *store, uid_t owner, Manifest *manifest, Draft *ret, Error *error);

/* Removes the draft, unless it has been committed. */
void draft_clear(Draft *draft);

/* -EEXIST if there is one of that name. */
int draft_add_directory(Draft *draft, const char *path, Error *error);

int draft_add_file(Draft *draft, const char *path, Bytes bytes, Error *error);
int draft_add_thread_file(Draft *draft, const ManifestThread *thread, const char *name, Bytes bytes,
                          Error *error);

/* Adds the manifest, syncs everything, and gives the recording its name. See store_unpin(). */
int draft_commit(Draft *draft, char **ret_path, Error *error);
