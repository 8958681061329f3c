/* The rings that a worker has copied out of a process, which may have written anything there. */
#include "daemon/helper/trail-area.h"
#include "tests/fuzz/support.h"

enum { ORDER = 7 };

/* No mutation would get past the checksums, so events of the first lap are sealed anew. */
static void add_ring(TrailAccess *trail, Buffer *memory, Bytes bytes) {
    TrailRingCopy ring = {(TrailEvent *)(memory->items + memory->count),
                          bytes.size / sizeof(TrailEvent), .first_index = bytes.size,
                          .tid = (pid_t)(bytes.size % sizeof(TrailEvent))};

    for (size_t i = 0; i < bytes.size / sizeof(TrailEvent); i++) {
        TrailEvent event;

        memcpy(&event, bytes.data + i * sizeof(event), sizeof(event));
        if (event.what >> TRAIL_LAP_SHIFT == 1)
            event = trail_seal(event, ring.first_index + i, ORDER);
        REQUIRE(buffer_append(memory, &event, sizeof(event)) >= 0);
    }
    REQUIRE(ARRAY_PUSH(&trail->rings, ring) >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TrailAccess trail = {.area.ring_bytes = sizeof(TrailEvent) << ORDER};
    TrailSplitRequest request = {.tsc.mult = 1, .frozen_ns = UINT32_MAX};
    _cleanup_(array_clear) Buffer memory = {0};
    _cleanup_(array_clear) TrailParts parts = {0};
    Bytes input = {data, size}, header = fuzz_next_part(&input);
    TrailSplitReply reply;

    REQUIRE(ARRAY_RESERVE(&memory, size + 1) >= 0);
    trail.memory = memory.items;
    memcpy(&trail.header, header.data, MIN(header.size, sizeof(TrailHeader)));
    while (input.size > 0)
        add_ring(&trail, &memory, fuzz_next_part(&input));
    REQUIRE(trail_split(&trail, &request, &parts, &reply) >= 0);

    ARRAY_FOREACH(part, &parts) {
        REQUIRE(part->inner_tid > 0);
        REQUIRE(part->first_ns <= part->last_ns && part->last_ns <= UINT32_MAX);
        REQUIRE(memchr(part->name, '\0', sizeof(part->name)));
        REQUIRE(part->events.size > 0 && part->events.start + part->events.size <= memory.count);
    }
    array_clear(&trail.rings);
    return 0;
}
