#include "client/timeline/suspended.h"

#include "common/hash.h"

#define MOST_BYTES (64 * MIB)

enum {
    LATEST_CONTEXTS = 64, /* Keeps the search for one from taking quadratic time. */
    NEAR_BYTES = 1024,    /* No other stack can lie so close to a context's stack pointer. */
};

typedef struct SuspendedEntry {
    uint64_t number;
    Context context;
    UT_hash_handle hh;
} Entry;

static size_t bytes_of(const Context *context) {
    return sizeof(Entry) + context->frames.count * sizeof(NestedFrame);
}

void suspended_clear(Suspended *suspended) {
    for (Entry *entry = suspended->entries; entry; entry = entry->hh.next)
        array_clear(&entry->context.frames);
    HASH_FREE(suspended->entries);
    *suspended = (Suspended){0};
}

void suspended_remove(Suspended *suspended, const Context *context) {
    Entry *entry = HASH_GET(suspended->entries, number, &context->number);

    if (!entry)
        return;
    suspended->bytes -= bytes_of(&entry->context);
    HASH_DEL(suspended->entries, entry);
    array_clear(&entry->context.frames);
    free(entry);
}

int suspended_add(Suspended *suspended, Context context, const NestedFrames *frames) {
    suspended_remove(suspended, &context);
    while (suspended->entries && suspended->bytes > MOST_BYTES)
        suspended_remove(suspended, &suspended->entries->context);

    Entry *entry = HASH_NEW(suspended->entries, number, &context.number);
    if (!entry)
        return -ENOMEM;

    entry->context = context;
    ARRAY_FOREACH(frame, frames)
        if (ARRAY_PUSH(&entry->context.frames, *frame) < 0)
            return -ENOMEM;
    suspended->bytes += bytes_of(&entry->context);
    suspended->deepest = MAX(suspended->deepest, frames->count);
    return 0;
}

const Context *suspended_find(const Suspended *suspended, uint64_t number) {
    const Entry *entry = HASH_GET(suspended->entries, number, &number);

    return entry ? &entry->context : NULL;
}

static bool is_near(const Context *context, uint64_t address) {
    const NestedFrames *frames = &context->frames;

    return MAX(address, context->sp) - MIN(address, context->sp) <= NEAR_BYTES ||
           (frames->count > 0 && frames->items[frames->count - 1].sp == address);
}

const Context *suspended_find_near(const Suspended *suspended, uint64_t address) {
    if (!suspended->entries)
        return NULL;

    const UT_hash_table *table = suspended->entries->hh.tbl;
    const Entry *entry = ELMT_FROM_HH(table, table->tail);
    for (int i = 0; entry && i < LATEST_CONTEXTS; i++, entry = entry->hh.prev)
        if (is_near(&entry->context, address))
            return &entry->context;
    return NULL;
}
