/*
 * Without a build-id, nothing proves that a binary is the one that was traced. One that has been
 * replaced since shows only in how often the packets do not fit its code, which is counted here.
 */
#pragma once

#include <pthread.h>

#include "common/array.h"

typedef struct FileMismatches {
    const char *path;
    uint64_t count;
    bool told;
} FileMismatches;

/* Several threads may count at once. */
typedef struct Mismatches {
    pthread_mutex_t lock;
    ARRAY(FileMismatches) files;
    uint64_t total;
} Mismatches;

#define MISMATCHES_INIT ((Mismatches){.lock = PTHREAD_MUTEX_INITIALIZER})

void mismatches_clear(Mismatches *mismatches);

/* `path` must outlive the count. 0 or -ENOMEM. */
int mismatches_count(Mismatches *mismatches, const char *path);

/* Names each file that has too many to be chance, unless that has been done. 0 or -ENOMEM. */
int mismatches_warn(Mismatches *mismatches, Strings *warnings);
