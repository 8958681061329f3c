/*
 * The trail area: the sealed shared memory in which libpttrail keeps a process's rings. Programs
 * carry their own copy of the runtime, so this layout only ever grows. It needs nothing but libc.
 *
 *     0                     TrailControl
 *     SWITCHBOARD_OFFSET    see switchboard.h
 *     TRAIL_NAMES_OFFSET    the names of spans, each ending in NUL; a name's id is its offset
 *     trail_ring_offset()   one ring of TrailEvents for each slot
 *
 * The file is sparse, and costs only the pages that are touched. A thread holds a slot for life.
 * The next thread to take that slot goes on in the same ring, so brief threads leave their history.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRAIL_AREA_NAME "pttrail"
#define TRAIL_HOOKS_SECTION "pttrail_hooks" /* In each module that is linked with libpttrail. */
#define TRAIL_AREA_MAGIC UINT64_C(0x016c696172747470) /* "pttrail", and the layout's version */

enum {
    TRAIL_SLOTS = 2048,
    TRAIL_NAMES_OFFSET = 256 << 10,
    TRAIL_NAMES_BYTES = 4 << 20,
    TRAIL_HEAD_BYTES = TRAIL_NAMES_OFFSET + TRAIL_NAMES_BYTES,
    TRAIL_MIN_RING_BYTES = 4 << 10,
    TRAIL_MAX_RING_BYTES = 128 << 20,
    TRAIL_REASON_BYTES = 200,

    /* Its descriptor is the first free one from here: out of the program's way, and easy to find
     * after an exec. */
    TRAIL_FIRST_DESCRIPTOR = 900,
};

#define TRAIL_AREA_MAX_BYTES (TRAIL_HEAD_BYTES + (uint64_t)TRAIL_SLOTS * TRAIL_MAX_RING_BYTES)

/* TrailControl.state is 0 while nothing records, and else a number that each session picks anew. */
#define TRAIL_PAUSED UINT32_C(1)

typedef struct TrailSlot {
    uint64_t head; /* How many events have been begun in this session. */
    uint32_t session;
    uint32_t tid; /* Of the latest thread to hold it, as the process sees it. */

    /* The average time for each of the latest events, if they came too fast for the budget. */
    uint32_t hurried_cpu_ns; /* The switcher takes it back to 0. */
    uint32_t hurried_wall_ns;
    uint8_t rest_of_cache_line[40];
} TrailSlot;

/* A pttrail_snapshot() that waits for the daemon. */
typedef enum TrailRequestState {
    TRAIL_REQUEST_NONE,
    TRAIL_REQUEST_BEGUN,
    TRAIL_REQUEST_MADE,
} TrailRequestState;

typedef struct TrailRequest {
    _Atomic uint32_t state; /* TrailRequestState. The daemon takes it back to NONE. */
    uint32_t tid;
    uint64_t tsc;
    _Atomic uint32_t total; /* With those that found another waiting. */
    char reason[TRAIL_REASON_BYTES];
} TrailRequest;

typedef struct TrailHeader {
    /* The daemon's to write. It holds a lock on the file for as long as it records. */
    _Atomic uint32_t state;
    uint32_t ring_bytes;
    uint8_t rest_of_cache_line[56];

    /* The program's. */
    uint64_t magic;
    uint32_t pid;
    _Atomic uint32_t slots_used;
    _Atomic uint32_t names_used;
    _Atomic uint32_t threads_refused;
    _Atomic uint32_t refusal; /* An errno: why the latest of those has no ring. */
    uint64_t adopted_tsc;     /* When the process's latest image took the area up. */
    TrailRequest request;
} TrailHeader;

typedef struct TrailControl {
    TrailHeader header;
    _Alignas(4096) TrailSlot slots[TRAIL_SLOTS];
} TrailControl;

_Static_assert(sizeof(TrailControl) <= TRAIL_NAMES_OFFSET, "the slots overlap the names");

/* The room that each ring has. It is less than the most only under a limit on file sizes. */
static inline uint64_t trail_ring_room(uint64_t area_bytes) {
    uint64_t room =
        area_bytes > TRAIL_HEAD_BYTES ? (area_bytes - TRAIL_HEAD_BYTES) / TRAIL_SLOTS : 0;

    return room < TRAIL_MIN_RING_BYTES ? 0 : UINT64_C(1) << (63 - __builtin_clzll(room));
}

static inline uint64_t trail_ring_offset(uint64_t ring_room, uint32_t slot) {
    return TRAIL_HEAD_BYTES + slot * ring_room;
}

/* Makes an area for this process, and returns its descriptor or a negative errno. */
int trail_area_create(void);

typedef enum TrailKind {
    /* The subject is a function. */
    TRAIL_ENTRY,
    TRAIL_EXIT, /* Without a pc, the function has already left its frame: sp is the caller's. */

    /* The subject is a name. Without a pc, sp is whatever the program chose. */
    TRAIL_SPAN_BEGIN,
    TRAIL_SPAN_END,
    TRAIL_NAMED_ENTRY,

    /* The subject is a tid. */
    TRAIL_THREAD_BEGIN, /* Also after an exec. In place of sp, the slot's previous tid. */
    TRAIL_THREAD_END,
    TRAIL_THREAD_NAME, /* Only in rings. In place of `tsc` and `stack`, the name. */

    TRAIL_LOST, /* From now until the next event. The subject is a TrailLoss. */

    /* The subject is a tid. Its calls are over, even after a pthread_exit(). Destructors follow. */
    TRAIL_THREAD_UNWOUND,

    /*
     * From a patch site, whose address is the subject. In place of sp is the frame's address, and
     * there is no pc. A tail call is a return, and then a call.
     */
    TRAIL_CALL,
    TRAIL_RETURN,

    TRAIL_MARK, /* The subject is a TrailMark. See trail-marks.h. */
} TrailKind;

typedef enum TrailLoss { TRAIL_LOSS_PAUSE, TRAIL_LOSS_DAMAGE } TrailLoss;

/* Each word but `tsc` has an address or a number in its low 48 bits. */
typedef struct TrailEvent {
    uint64_t what; /* The subject; 4 bits of kind; 12 bits that count the ring's laps. */
    uint64_t tsc;
    uint64_t stack; /* sp; how many words above it rbp points, or TRAIL_FAR. */
    uint64_t site;  /* pc, where the runtime returns to; a checksum of the event. */
} TrailEvent;

enum { TRAIL_ADDRESS_BITS = 48, TRAIL_LAP_SHIFT = 52, TRAIL_FAR = 0xffff };

static inline uint64_t trail_address(uint64_t word) {
    return word & ((UINT64_C(1) << TRAIL_ADDRESS_BITS) - 1);
}

static inline TrailKind trail_kind(const TrailEvent *event) {
    return (TrailKind)(event->what >> TRAIL_ADDRESS_BITS & 0xf);
}

static inline uint64_t trail_what(TrailKind kind, uint64_t subject) {
    return (uint64_t)kind << TRAIL_ADDRESS_BITS | trail_address(subject);
}

/* Makes the event fit for place `index` of a ring of 2^`order` events, and for no other lap's. */
static inline TrailEvent trail_seal(TrailEvent event, uint64_t index, unsigned order) {
    uint64_t pc = trail_address(event.site);

    event.what = (event.what << (64 - TRAIL_LAP_SHIFT) >> (64 - TRAIL_LAP_SHIFT)) |
                 ((index >> order) + 1) << TRAIL_LAP_SHIFT;
    uint64_t mixed = (event.what + event.tsc + event.stack + pc + 1) * UINT64_C(0x9e3779b97f4a7c15);
    event.site = pc | (mixed >> TRAIL_ADDRESS_BITS) << TRAIL_ADDRESS_BITS;
    return event;
}

/* Whether the checksum holds, for an event that has left its ring. */
static inline bool trail_is_intact(const TrailEvent *event) {
    return trail_seal(*event, (event->what >> TRAIL_LAP_SHIFT) - 1, 0).site == event->site;
}

/*
 * A writer takes its place first and fills it later, and a signal or a snapshot can come between.
 * It stores `what` last and a reader copies it first, so a right lap means a whole event.
 */
static inline bool trail_is_sealed(const TrailEvent *event, uint64_t index, unsigned order) {
    TrailEvent sealed = trail_seal(*event, index, order);

    return sealed.what == event->what && sealed.site == event->site;
}
