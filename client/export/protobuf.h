/*
 * Just enough of protobuf's wire format. Each function writes at `at`, where the caller has made
 * room, and returns the end of what it wrote.
 */
#pragma once

#include "common/array.h"

enum { PB_WIRE_VARINT = 0, PB_WIRE_FIXED64 = 1, PB_WIRE_BYTES = 2, PB_MORE = 0x80 };

#define PB_KEY(field, wire_type) ((field) << 3 | (wire_type))

static inline uint8_t *pb_varint(uint8_t *at, uint64_t value) {
    for (; value >= PB_MORE; value >>= 7)
        *at++ = (uint8_t)(value | PB_MORE);
    *at++ = (uint8_t)value;
    return at;
}

static inline uint8_t *pb_number(uint8_t *at, unsigned field, uint64_t value) {
    return pb_varint(pb_varint(at, PB_KEY(field, PB_WIRE_VARINT)), value);
}

static inline uint8_t *pb_fixed64(uint8_t *at, unsigned field, uint64_t value) {
    return mempcpy(pb_varint(at, PB_KEY(field, PB_WIRE_FIXED64)), &value, sizeof(value));
}

static inline uint8_t *pb_bytes(uint8_t *at, unsigned field, const void *data, size_t size) {
    return mempcpy(pb_varint(pb_varint(at, PB_KEY(field, PB_WIRE_BYTES)), size), data, size);
}

static inline uint8_t *pb_string(uint8_t *at, unsigned field, const char *text) {
    return pb_bytes(at, field, text, strlen(text));
}

/* Starts a nested message, leaving one byte for its size. Give the result to pb_end() as `body`. */
static inline uint8_t *pb_begin(uint8_t *at, unsigned field) {
    return pb_varint(at, PB_KEY(field, PB_WIRE_BYTES)) + 1;
}

static inline uint8_t *pb_end(uint8_t *at, uint8_t *body) {
    size_t size = (size_t)(at - body), extra = 0;

    if (unlikely(size >= PB_MORE)) {
        for (size_t rest = size >> 7; rest > 0; rest >>= 7)
            extra++;
        memmove(body + extra, body, size);
    }
    pb_varint(body - 1, size);
    return at + extra;
}

/* Makes room at the end of `buffer`, and gives the place to write at. NULL without memory. */
static inline uint8_t *pb_reserve(Buffer *buffer, size_t room) {
    return ARRAY_RESERVE(buffer, room) < 0 ? NULL : buffer->items + buffer->count;
}

/* Takes the end of what was written there. Returns 0, for the caller to pass on. */
static inline int pb_written(Buffer *buffer, const uint8_t *end) {
    buffer->count = (size_t)(end - buffer->items);
    return 0;
}
