/*
 * Zeroed memory for a large block of which little may ever be used. Only the small pages that get
 * touched cost anything. In a heap of huge pages, calloc() would clear all of the block, and even
 * its first byte would cost 2 MiB.
 */
#pragma once

#include <sys/mman.h>

#include "common/macro.h"

/* NULL without memory. */
static inline void *pages_new(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return pages == MAP_FAILED ? NULL : pages;
}

static inline void pages_free(void *pages, size_t size) {
    if (pages)
        munmap(pages, size);
}
