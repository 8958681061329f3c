/* uthash, set up for keys that are a word or two, and to outlive a failed allocation. */
#pragma once

#include "common/array.h"

static inline unsigned hash_words(const void *key, size_t size) {
    uint64_t hash = 0, word;

    for (size_t at = 0; at < size; at += sizeof(word)) {
        memcpy(&word, (const char *)key + at, sizeof(word));
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15); /* 2^64 over the golden ratio */
    }
    return (unsigned)(hash >> 32);
}

#define HASH_FUNCTION(key, size, hash) ((hash) = hash_words(key, size))
#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#define HASH_WAS_ADDED(entry) ((entry)->hh.tbl != NULL)
