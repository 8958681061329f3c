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

/* The entry whose member `field` equals the key at `pointer`, or NULL. The handle must be `hh`. */
#define HASH_GET(table, field, pointer)                               \
    ({                                                                \
        __typeof__(&*(table)) found_;                                 \
        HASH_FIND(hh, table, pointer, sizeof(found_->field), found_); \
        found_;                                                       \
    })

/* Adds an entry that is zeroed but for that key. NULL without memory. */
#define HASH_NEW(table, field, pointer)                            \
    ({                                                             \
        __typeof__(&*(table)) new_ = calloc(1, sizeof(*new_));     \
        if (new_) {                                                \
            new_->field = *(pointer);                              \
            HASH_ADD(hh, table, field, sizeof(new_->field), new_); \
        }                                                          \
        if (new_ && !HASH_WAS_ADDED(new_))                         \
            free(TAKE_PTR(new_));                                  \
        new_;                                                      \
    })

#define HASH_GET_OR_NEW(table, field, pointer) \
    (HASH_GET(table, field, pointer) ?: HASH_NEW(table, field, pointer))

/* Frees the table and its entries, but not what they point to. */
#define HASH_FREE(table)                         \
    ({                                           \
        __typeof__(&*(table)) entry_ = (table);  \
        HASH_CLEAR(hh, table);                   \
        while (entry_)                           \
            free(TAKE(entry_, entry_->hh.next)); \
    })
