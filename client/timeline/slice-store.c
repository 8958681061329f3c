#include "client/timeline/slice-store.h"

#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 * MIB)

/*
 * From the lowest bit up, a word holds whether it is an end, the evidence, the time since the last
 * slice, and the pointer to the symbol without the bits that are always 0. The depth follows from
 * the last slice's. A slice that does not fit is WHOLE_SLICE, and then the SliceEvent as it is.
 */
enum {
    EVIDENCE_SHIFT = 1,
    EVIDENCE_MASK = 7,
    DELAY_SHIFT = 4,
    DELAY_MASK = 0xffff,
    SYMBOL_SHIFT = 20,
    SYMBOL_ALIGNMENT_BITS = 3,
    WHOLE_SLICE = 0,
    WORDS_IN_SLICE = sizeof(SliceEvent) / sizeof(uint64_t),
};

_Static_assert(SLICE_BEGIN == 0 && SLICE_END == 1 && (int)SEEN_CLIPPED <= EVIDENCE_MASK,
               "they fit");

int slice_store_init(SliceStore *store, size_t bytes, bool with_addresses) {
    char *memory = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return -ENOMEM;

    /* For a long stretch, faulting in small pages would cost more than decoding it. */
    if (bytes > HUGE_PAGE_BYTES)
        madvise(memory + HUGE_PAGE_BYTES / 8, bytes - HUGE_PAGE_BYTES / 8, MADV_HUGEPAGE);

    *store = (SliceStore){(uint64_t *)memory, bytes, with_addresses};
    slice_store_empty(store);
    return 0;
}

void slice_store_clear(SliceStore *store) {
    if (store->words)
        munmap(TAKE_PTR(store->words), store->bytes);
}

void slice_store_empty(SliceStore *store) {
    store->writing = store->reading = (StoreCursor){store->words};
}

/* Until the memory is writable, it does not count against RLIMIT_DATA. */
static bool has_room(SliceStore *store, size_t words) {
    if (store->memory == STORE_RESERVED)
        store->memory = mprotect(store->words, store->bytes, PROT_READ | PROT_WRITE) == 0
                            ? STORE_WRITABLE
                            : STORE_REFUSED;
    return store->memory == STORE_WRITABLE &&
           (size_t)(store->writing.at - store->words) + words <= store->bytes / sizeof(uint64_t);
}

static const Symbol *symbol_in(uint64_t word) {
    return (const Symbol *)(word >> SYMBOL_SHIFT << SYMBOL_ALIGNMENT_BITS); // NOLINT(*int-to-ptr)
}

static void pass(StoreCursor *cursor, const SliceEvent *slice) {
    cursor->time_ns = slice->time_ns;
    cursor->open = slice->depth + (slice->kind == SLICE_BEGIN);
}

bool slice_store_add(SliceStore *store, const SliceEvent *slices, size_t count) {
    StoreCursor cursor = store->writing;
    bool with_addresses = store->with_addresses;

    if (!has_room(store, count * (1 + WORDS_IN_SLICE)))
        return false;

    for (const SliceEvent *slice = slices; slice < slices + count; slice++) {
        uint64_t delay = slice->time_ns - cursor.time_ns;
        uint64_t symbol = (uintptr_t)slice->symbol << (SYMBOL_SHIFT - SYMBOL_ALIGNMENT_BITS);

        if (likely(slice->kind <= SLICE_END && delay <= DELAY_MASK &&
                   slice->depth == cursor.open - slice->kind && symbol != WHOLE_SLICE &&
                   symbol_in(symbol) == slice->symbol)) {
            cursor.at[0] =
                symbol | delay << DELAY_SHIFT | slice->evidence << EVIDENCE_SHIFT | slice->kind;
            cursor.at[1] = slice->address;
            cursor.at += 1 + with_addresses;
        } else {
            *cursor.at++ = WHOLE_SLICE;
            cursor.at = mempcpy(cursor.at, slice, sizeof(*slice));
        }
        pass(&cursor, slice);
    }
    store->writing = cursor;
    return true;
}

size_t slice_store_read(SliceStore *store, SliceEvent *ret, size_t most) {
    StoreCursor cursor = store->reading;
    const uint64_t *end = store->writing.at;
    bool with_addresses = store->with_addresses;
    SliceEvent *slice = ret;

    for (; slice < ret + most && cursor.at < end; slice++) {
        uint64_t word = *cursor.at++;

        if (likely(word != WHOLE_SLICE)) {
            uint8_t kind = word & 1;

            slice->time_ns = cursor.time_ns += word >> DELAY_SHIFT & DELAY_MASK;
            slice->address = with_addresses ? *cursor.at++ : 0;
            slice->symbol = symbol_in(word);
            slice->depth = cursor.open - kind;
            slice->kind = kind;
            slice->evidence = word >> EVIDENCE_SHIFT & EVIDENCE_MASK;
            cursor.open += 1 - 2 * kind;
        } else {
            memcpy(slice, cursor.at, sizeof(*slice));
            cursor.at += WORDS_IN_SLICE;
            pass(&cursor, slice);
        }
    }
    store->reading = cursor;
    return (size_t)(slice - ret);
}
