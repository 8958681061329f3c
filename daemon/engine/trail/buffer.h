/*
 * The memory that a worker copies a trail into. Fresh pages cost more than the copy itself, so the
 * latest buffer is kept for its session's next snapshot. It is the only one in the whole daemon.
 */
#pragma once

#include "daemon/engine/engine.h"

typedef struct TrailBuffer {
    const Engine *owner; /* NULL if there is no buffer. */
    int fd;
    Bytes memory;
} TrailBuffer;

int trail_buffer_get(const Engine *owner, size_t size, TrailBuffer *ret);
void trail_buffer_put(TrailBuffer *buffer);

/* For an engine that ends. */
void trail_buffer_forget(const Engine *owner);
