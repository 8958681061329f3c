/*
 * A bounds-checked reader for binary input. A read past the end yields zeros and marks the cursor
 * failed for good, so a parser reads a whole structure and checks once.
 */
#pragma once

#include "common/array.h"

typedef struct Cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
} Cursor;

static inline Cursor cursor_over(Bytes bytes) {
    return (Cursor){.at = bytes.data, .left = bytes.size};
}

/* The next `size` bytes, or none if fewer remain. */
static inline Bytes cursor_bytes(Cursor *cursor, uint64_t size) {
    if (unlikely(cursor->failed || size > cursor->left)) {
        cursor->failed = true;
        return (Bytes){0};
    }

    Bytes bytes = {cursor->at, size};
    if (size > 0) {
        cursor->at += size;
        cursor->left -= size;
    }
    return bytes;
}

static inline void cursor_skip(Cursor *cursor, uint64_t size) {
    cursor_bytes(cursor, size);
}

static inline void cursor_read(Cursor *cursor, void *ret, size_t size) {
    Bytes bytes = cursor_bytes(cursor, size);

    if (bytes.data)
        memcpy(ret, bytes.data, size);
    else
        memset(ret, 0, size);
}

/* Reads a structure that has grown over the years: what the bytes lack is zero. */
static inline void bytes_read_versioned(Bytes bytes, void *ret, size_t size) {
    memset(ret, 0, size);
    if (bytes.size > 0)
        memcpy(ret, bytes.data, MIN(bytes.size, size));
}

#define CURSOR_DEFINE_READER(name, type)            \
    static inline type name(Cursor *cursor) {       \
        type value;                                 \
        cursor_read(cursor, &value, sizeof(value)); \
        return value;                               \
    }

CURSOR_DEFINE_READER(cursor_u8, uint8_t)
CURSOR_DEFINE_READER(cursor_u16, uint16_t)
CURSOR_DEFINE_READER(cursor_u32, uint32_t)
CURSOR_DEFINE_READER(cursor_u64, uint64_t)

/* A NUL-terminated string, or "" if the input ends before its NUL. */
static inline const char *cursor_string(Cursor *cursor) {
    size_t length = cursor->left > 0 ? strnlen((const char *)cursor->at, cursor->left) : 0;
    Bytes bytes = cursor_bytes(cursor, length + 1);

    return bytes.data ? (const char *)bytes.data : "";
}
