/*
 * The ledger's view of one user's directory, and keeping that true to the disk. People move,
 * rename, link and delete recordings by hand, so a scan compares the two.
 */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "daemon/access/quota.h"
#include "daemon/store/usage.h"

/* Setting the date must not expire recordings. */
#define AGE_CLOCK CLOCK_BOOTTIME

typedef struct UserDir {
    struct UserDir *next;
    int store_fd;
    uid_t owner;

    /* Held to scan, and to add or remove a recording, so that disk and `usage` change as one. */
    pthread_mutex_t disk_lock;
    uint64_t inode; /* At the last scan. */
    uint64_t scanned_ns;

    /* Over all that follows. Never held across a system call, as the loop takes it. */
    pthread_mutex_t lock;
    DiskUsage usage; /* With disk_lock alone, all of its recordings but their pins may be read. */
    Charge charge;
    uint64_t new_bytes; /* Of binaries copied since room was last made. */
    Strings leftovers;  /* Drafts whose removal failed, to be tried again. */
} UserDir;

typedef struct StorePath {
    char text[16 + NAME_MAX];
} StorePath;

/* From the store's descriptor, which works even when no descriptor is left to open. */
StorePath user_dir_path(const UserDir *user, const char *name);

/* After each change to `usage`, without `lock`: updates the charge and unlinks unused binaries. */
void user_dir_settle(UserDir *user);

/* Needs disk_lock. Forgets the recordings that have gone, and counts the new and the changed. */
int user_dir_scan(UserDir *user);
