/* The rings that the daemon has copied out of a process, which may have written anything there. */
#include "daemon/session/trail-threads.h"
#include "tests/fuzz/support.h"

enum { ORDER = 7 };

/* No mutation would get past the checksums, so events of the first lap are sealed anew. */
static void add_ring(TrailCopy *copy, Bytes bytes) {
    TrailRingCopy ring = {.first_index = bytes.size,
                          .tid = (pid_t)(bytes.size % sizeof(TrailEvent))};

    for (size_t i = 0; i < bytes.size / sizeof(TrailEvent); i++) {
        TrailEvent event;

        memcpy(&event, bytes.data + i * sizeof(event), sizeof(event));
        if (event.what >> TRAIL_LAP_SHIFT == 1)
            event = trail_seal(event, ring.first_index + i, ORDER);
        REQUIRE(ARRAY_PUSH(&ring.events, event) >= 0);
    }
    REQUIRE(ARRAY_PUSH(&copy->rings, ring) >= 0);
}

static void add_known_thread(Capture *capture, pid_t tid, uint64_t end_ns) {
    History *history = malloc(sizeof(*history));

    REQUIRE(history && ARRAY_PUSH(&capture->histories, history) >= 0);
    *history = (History){.refs = 1, .tid = tid, .inner_tid = tid, .end_ns = end_ns};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const TrailArea area = {.ring_bytes = sizeof(TrailEvent) << ORDER};
    _cleanup_(capture_clear) Capture capture = {
        .manifest = {.tsc.mult = 1, .frozen_at.ns = UINT32_MAX}, .trail.area = &area};
    _cleanup_(array_clear) TrailParts parts = {0};
    Bytes input = {data, size}, header = fuzz_next_part(&input);
    size_t found = 0;

    memcpy(&capture.trail.header, header.data, MIN(header.size, sizeof(TrailHeader)));
    while (input.size > 0)
        add_ring(&capture.trail, fuzz_next_part(&input));
    add_known_thread(&capture, 1, 100);
    add_known_thread(&capture, 1, UINT32_MAX);
    REQUIRE(trail_threads_split(&capture, &parts) >= 0);

    ARRAY_FOREACH(history, &capture.histories) {
        TrailParts own = trail_parts_of(&parts, *history);

        ARRAY_FOREACH(part, &own) {
            REQUIRE(part->inner_tid > 0 && part->inner_tid == (*history)->inner_tid);
            REQUIRE(part->first_ns <= part->last_ns && part->last_ns <= UINT32_MAX);
            REQUIRE(memchr(part->name.text, '\0', sizeof(part->name.text)));
            fuzz_touch(part->events);
        }
        found += own.count;
    }
    REQUIRE(found == parts.count);
    return 0;
}
