/* Growable arrays of any element type. A zeroed array is empty and ready for use. */
#pragma once

#include <string.h>

#include "common/macro.h"

#define ARRAY(type)              \
    struct {                     \
        __typeof__(type) *items; \
        size_t count;            \
        size_t capacity;         \
    }

/* The layout that every ARRAY() shares, for code that handles them all alike. */
typedef struct __attribute__((may_alias)) AnyArray {
    void *items;
    size_t count;
    size_t capacity;
} AnyArray;

int array_grow(AnyArray *array, size_t item_size, size_t extra);

/* Makes room for `extra` more items. Yields 0 or -ENOMEM. */
#define ARRAY_RESERVE(array, extra)                        \
    (likely((array)->capacity - (array)->count >= (extra)) \
         ? 0                                               \
         : array_grow((AnyArray *)(array), sizeof(*(array)->items), (extra)))

/* Appends one item, which may be a compound literal. Yields 0 or -ENOMEM. */
#define ARRAY_PUSH(array, ...) \
    (ARRAY_RESERVE(array, 1) < 0 ? -ENOMEM : ((array)->items[(array)->count++] = (__VA_ARGS__), 0))

/* Removes `n` items from `index` on, keeping the order of the rest. */
#define ARRAY_REMOVE(array, index, n) \
    array_remove((AnyArray *)(array), sizeof(*(array)->items), (index), (n))

void array_remove(AnyArray *array, size_t item_size, size_t index, size_t n);

/*
 * Keeps a list to the newest `limit` items. Call it before each ARRAY_PUSH(), which then cannot
 * fail: if the list is full, it gives the oldest item to `clear` and removes it. 0 or -ENOMEM.
 */
#define ARRAY_RESERVE_BOUNDED(array, limit, clear)      \
    ((array)->count < (limit) ? ARRAY_RESERVE(array, 1) \
                              : ((clear)((array)->items), ARRAY_REMOVE(array, 0, 1), 0))

#define ARRAY_SORT(array, compare)                                                                \
    ((array)->count > 1 ? qsort((array)->items, (array)->count, sizeof(*(array)->items), compare) \
                        : (void)0)

/* In an array sorted by `compare`, an item that equals the one at `key`, or NULL. */
#define ARRAY_SEARCH(array, key, compare)                                                 \
    ((array)->count > 0                                                                   \
         ? bsearch(key, (array)->items, (array)->count, sizeof(*(array)->items), compare) \
         : NULL)

/*
 * In an array sorted by `member`, how many items have one that is at most `value`. The last of
 * those, if any, is the usual object of the search.
 */
#define ARRAY_COUNT_UP_TO(array, member, value)              \
    ({                                                       \
        size_t low_ = 0;                                     \
        for (size_t high_ = (array)->count; low_ < high_;) { \
            size_t middle_ = low_ + (high_ - low_) / 2;      \
            if ((array)->items[middle_].member <= (value))   \
                low_ = middle_ + 1;                          \
            else                                             \
                high_ = middle_;                             \
        }                                                    \
        low_;                                                \
    })

/* Declares `item` as a pointer to each element in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator
#define ARRAY_FOREACH(item, array)                           \
    for (__typeof__(&*(array)->items) item = (array)->items; \
         item && item < (array)->items + (array)->count; item++)

/* The first `item` that meets the condition, or NULL. */
#define ARRAY_FIND(item, array, ...)                \
    ({                                              \
        __typeof__(&*(array)->items) found_ = NULL; \
        ARRAY_FOREACH(item, array)                  \
            if (__VA_ARGS__) {                      \
                found_ = item;                      \
                break;                              \
            }                                       \
        found_;                                     \
    })
// NOLINTEND(bugprone-macro-parentheses)

/* Frees the storage, not what the items point to. Suits _cleanup_(). */
static inline void array_clear(void *array) {
    free(((AnyArray *)array)->items);
    *(AnyArray *)array = (AnyArray){0};
}

/* The same, after giving each item's address to `clear`. */
#define ARRAY_CLEAR_WITH(array, clear) \
    ({                                 \
        ARRAY_FOREACH(each_, array)    \
            (clear)(each_);            \
        array_clear(array);            \
    })

/* Bytes that belong to someone else. */
typedef struct Bytes {
    const uint8_t *data;
    size_t size;
} Bytes;

typedef ARRAY(uint8_t) Buffer;

int buffer_append(Buffer *buffer, const void *data, size_t size);

static inline Bytes buffer_bytes(const Buffer *buffer) {
    return (Bytes){buffer->items, buffer->count};
}

/* Owns its strings. */
typedef ARRAY(char *) Strings;

int strings_add(Strings *strings, const char *format, ...) _printf_(2, 3);
bool strings_contain(const Strings *strings, const char *string);
void strings_clear(Strings *strings);
