/* How a runtime's parked goroutines are read. They are in no thread, so no hook sees them. */
#pragma once

#include "common/runtimes/runtime.h"

enum { MAX_GOROUTINES = 100000, MAX_GOROUTINE_STACK_BYTES = 32768 };

/* One process's runtime, for as long as its memory is at hand. */
typedef struct RuntimeView {
    const RuntimeBinary *binary;
    uint64_t bias;
    MemoryReader memory;
} RuntimeView;

/* It includes those that have ended, which the runtime keeps for reuse. */
typedef struct GoroutineList {
    ARRAY(uint64_t) addresses; /* At most MAX_GOROUTINES. */
    uint32_t left_out;
} GoroutineList;

static inline void goroutine_list_clear(GoroutineList *list) {
    array_clear(&list->addresses);
}

/* Start with zeros. One serves for many readings. */
typedef struct Goroutine {
    uint8_t reason;
    Machine machine; /* Its stack lies in `room`. */
    Buffer room;
} Goroutine;

static inline void goroutine_clear(Goroutine *goroutine) {
    array_clear(&goroutine->room);
}

/* In the runtime's own words, such as "chan receive". Empty if unknown. */
typedef struct ParkReason {
    char text[64];
} ParkReason;

struct GoroutineReader {
    /* Whether the process still has that binary there. The rest is only for one without advice. */
    bool (*is_loaded)(const RuntimeView *view);

    int (*list)(const RuntimeView *view, GoroutineList *list);

    /*
     * Returns 1 if it is parked, and then fills `goroutine`. 0 if it is not. An error if it cannot
     * be read, or does not hold still.
     */
    int (*read)(const RuntimeView *view, uint64_t address, Goroutine *goroutine);

    ParkReason (*name_reason)(const RuntimeView *view, uint8_t reason);
};
