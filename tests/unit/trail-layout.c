/* Programs carry their own libpttrail, so these numbers must never change. */
#include "proto/patch-sites.h"
#include "proto/switchboard.h"
#include "proto/trail-file.h"
#include "tests/support/support.h"

SUITE(trail_layout);

#define assert_at(type, member, offset) cr_assert_eq(offsetof(type, member), offset, #member)

Test(trail_layout, the_area) {
    assert_at(TrailHeader, state, 0);
    assert_at(TrailHeader, ring_bytes, 4);
    assert_at(TrailHeader, magic, 64);
    assert_at(TrailHeader, pid, 72);
    assert_at(TrailHeader, slots_used, 76);
    assert_at(TrailHeader, names_used, 80);
    assert_at(TrailHeader, threads_refused, 84);
    assert_at(TrailHeader, refusal, 88);
    assert_at(TrailHeader, adopted_tsc, 96);
    assert_at(TrailHeader, request.state, 104);
    assert_at(TrailHeader, request.tid, 108);
    assert_at(TrailHeader, request.tsc, 112);
    assert_at(TrailHeader, request.total, 120);
    assert_at(TrailHeader, request.reason, 124);
    assert_at(TrailControl, slots[0].head, 4096);
    assert_at(TrailControl, slots[1].session, 4168);
    assert_at(TrailControl, slots[1].tid, 4172);

    cr_assert_arr_eq(&(uint64_t){TRAIL_AREA_MAGIC}, "pttrail\1", 8);
    cr_assert_eq(TRAIL_NAMES_OFFSET, 0x40000);
    cr_assert_eq(trail_ring_offset(trail_ring_room(0x4000440000), 1), 0x8440000);
    cr_assert_eq(trail_ring_offset(trail_ring_room(0x400043ffff), 1), 0x4440000);
    cr_assert_eq(TRAIL_FIRST_DESCRIPTOR, 900);
}

Test(trail_layout, the_switchboard) {
    cr_assert_eq(SWITCHBOARD_OFFSET, 0x28000);
    assert_at(Switchboard, serving, 0);
    assert_at(Switchboard, switcher, 4);
    assert_at(Switchboard, writing, 8);
    assert_at(Switchboard, event_cpu_ns, 12);
    assert_at(Switchboard, event_wall_ns, 16);
    assert_at(Switchboard, doorbell, 64);
    assert_at(Switchboard, modules_used, 68);
    assert_at(Switchboard, modules_missed, 72);
    assert_at(Switchboard, impatient, 76);
    assert_at(Switchboard, modules[1].serial, 96);
    assert_at(Switchboard, modules[1].served, 100);
    assert_at(Switchboard, modules[1].sites, 104);
    assert_at(TrailSlot, hurried_cpu_ns, 16);
    assert_at(TrailSlot, hurried_wall_ns, 20);
    assert_at(ModuleSites, tables[SITES_GCC].start, 16);
    assert_at(ModuleSites, tables[SITES_CLANG_ENTRIES].end, 56);
}

Test(trail_layout, an_event) {
    static const TrailKind kinds[] = {
        TRAIL_ENTRY,       TRAIL_EXIT,           TRAIL_SPAN_BEGIN, TRAIL_SPAN_END,
        TRAIL_NAMED_ENTRY, TRAIL_THREAD_BEGIN,   TRAIL_THREAD_END, TRAIL_THREAD_NAME,
        TRAIL_LOST,        TRAIL_THREAD_UNWOUND, TRAIL_CALL,       TRAIL_RETURN,
    };
    TrailEvent event = trail_seal((TrailEvent){trail_what(TRAIL_EXIT, 0x1234), 5, 6, 7}, 300, 7);

    for (size_t i = 0; i < ELEMENTSOF(kinds); i++)
        cr_assert_eq(kinds[i], i);
    cr_assert_eq(sizeof(event), 32);
    cr_assert_arr_eq(&event, ((uint64_t[]){0x0031000000001234, 5, 6, 0x87f6000000000007}),
                     sizeof(event));
}

Test(trail_layout, a_seal_fits_one_lap_and_no_mixture_of_two) {
    TrailEvent old = trail_seal((TrailEvent){1, 2, 3, 4}, 5, 7);
    TrailEvent torn = old;

    torn.tsc++;
    cr_assert(trail_is_sealed(&old, 5, 7) && trail_is_intact(&old));
    cr_assert_not(trail_is_sealed(&old, 5 + 128, 7));
    cr_assert_not(trail_is_sealed(&torn, 5, 7) || trail_is_intact(&torn));
    cr_assert_not(trail_is_intact(&(TrailEvent){0}));
}

Test(trail_layout, the_file) {
    assert_at(TrailChunk, kind, 8);
    assert_at(TrailChunk, size, 12);
    assert_at(TrailChunk, run, 16);
    assert_at(TrailChunk, pid, 24);
    assert_at(TrailChunk, tid, 28);
    assert_at(TrailChunk, thread_name, 32);
    assert_at(TrailChunk, tsc, 48);
    assert_at(TrailChunk, ns, 56);
    assert_at(TrailChunk, realtime_ns, 64);
    cr_assert_eq(sizeof(TrailChunk), 72);
    assert_at(TrailModule, build_id_size, 24);
    assert_at(TrailModule, path, 56);
}
