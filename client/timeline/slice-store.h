/*
 * Keeps millions of slices until they can be delivered. Touching fresh memory costs more than
 * making a slice does, so an ordinary begin or end is packed into one word, or two with its
 * address.
 */
#pragma once

#include "client/timeline/slice.h"

/* A place in the store, with what the next slice is told relative to. */
typedef struct StoreCursor {
    uint64_t *at;
    uint64_t time_ns;
    uint32_t open; /* The depth that a begin would have. */
} StoreCursor;

typedef struct SliceStore {
    uint64_t *words;
    size_t bytes;
    bool with_addresses;
    enum { STORE_RESERVED, STORE_WRITABLE, STORE_REFUSED } memory;
    StoreCursor writing;
    StoreCursor reading;
} SliceStore;

/* Only the pages that get used cost memory. 0 or -ENOMEM. */
int slice_store_init(SliceStore *store, size_t bytes, bool with_addresses);
void slice_store_clear(SliceStore *store);

/* Adds all or, if they might not fit, none. The same slices always get the same answer. */
bool slice_store_add(SliceStore *store, const SliceEvent *slices, size_t count);

/* Gives the next slices, and returns how many. */
size_t slice_store_read(SliceStore *store, SliceEvent *ret, size_t most);

void slice_store_empty(SliceStore *store);
