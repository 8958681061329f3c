/* A table of fixed size, in which a new key takes the place of the one longest out of use. */
#pragma once

#include "common/macro.h"

enum { RECENT_CAPACITY = 4096 };

typedef struct RecentEntry {
    uint64_t key;
    uint64_t value;
    uint64_t used;
} RecentEntry;

/* A zeroed one is empty. */
typedef struct Recent {
    RecentEntry entries[RECENT_CAPACITY];
    size_t count;
    uint64_t uses;
} Recent;

/* 0 for a key that is not there. */
uint64_t recent_get(Recent *recent, uint64_t key);
void recent_set(Recent *recent, uint64_t key, uint64_t value);

/* Puts the entries in the order of their last use, oldest first. */
void recent_sort(Recent *recent);
