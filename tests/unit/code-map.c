#include "daemon/process/code-map.h"

#include <inttypes.h>

#include "tests/support/support.h"

SUITE(code_map);

static CodeMap map;

static void clear(_unused_ void *unused) {
    code_map_clear(&map);
}

/* The pages from `first` up to `end` of the file with this inode number, or with 0 of none. */
static Mapping pages(uint64_t first, uint64_t end, uint64_t inode, uint64_t since_ns) {
    return (Mapping){first << 12,    end << 12,   first << 12,
                     .inode = inode, .path = "x", .since_ns = since_ns};
}

static Mappings *list_of(Mapping *items, size_t count) {
    static Mappings list;

    if (!list.items)
        at_teardown(clear, &map);
    list = (Mappings){items, count};
    return &list;
}

#define LIST(...) \
    list_of((Mapping[]){__VA_ARGS__}, sizeof((Mapping[]){__VA_ARGS__}) / sizeof(Mapping))
#define record(...) cr_assert_eq(code_map_add_recorded(&map, LIST(__VA_ARGS__)), 0)
#define scan(guess_ns, ...) cr_assert_eq(code_map_add_scanned(&map, LIST(__VA_ARGS__), guess_ns), 0)

/* "INODE@SINCE" for each, with a dash after those that are gone. */
static void assert_history(const char *expected) {
    const char *text = "";

    ARRAY_FOREACH(entry, &map.history)
        text = format("%s %" PRIu64 "@%" PRIu64 "%s", text, entry->inode, entry->since_ns,
                      entry->gone_ns ? "-" : "");
    cr_assert_str_eq(text + (*text == ' '), expected);
}

Test(code_map, a_scan_adds_only_what_is_new_and_marks_what_is_gone) {
    scan(10, pages(1, 5, 7, 0), pages(8, 9, 8, 0));
    scan(20, pages(1, 2, 7, 0), pages(2, 3, 9, 0), pages(3, 5, 7, 0));
    assert_history("7@0 8@0- 9@20");
    scan(30, pages(3, 5, 7, 0), pages(8, 9, 8, 0));
    assert_history("7@0 8@0 9@20-");
}

Test(code_map, a_record_corrects_the_time_that_a_scan_guessed) {
    scan(10, pages(1, 5, 7, 0));
    scan(50, pages(1, 5, 8, 0));
    record(pages(1, 5, 8, 30));
    assert_history("7@0- 8@30");
}

Test(code_map, records_of_several_threads_are_put_in_order) {
    record(pages(1, 5, 9, 30), pages(1, 5, 7, 10));
    record(pages(1, 5, 8, 20));
    scan(40, pages(1, 5, 9, 0));
    assert_history("7@10- 8@20- 9@30");
}

Test(code_map, code_that_is_mapped_over_and_over_has_one_entry) {
    record(pages(1, 5, 0, 10), pages(2, 3, 0, 20), pages(6, 7, 7, 30), pages(6, 7, 7, 40),
           pages(6, 7, 8, 50), pages(6, 7, 7, 60));
    ARRAY_FOREACH(entry, &map.history)
        entry->file = (uint32_t)entry->inode;
    cr_assert_eq(code_map_drop_repeats(&map), 0);
    assert_history("0@10 7@30 8@50 7@60");
}

Test(code_map, only_what_was_gone_before_the_history_is_forgotten) {
    scan(10, pages(1, 2, 7, 0), pages(2, 3, 8, 0), pages(3, 4, 9, 0));
    scan(20, pages(1, 2, 7, 0), pages(3, 4, 9, 0));
    uint64_t between_ns = clock_ns(RECORDING_CLOCK);
    scan(30, pages(1, 2, 7, 0));
    code_map_forget_before(&map, between_ns);
    assert_history("7@0 9@0-");
}

static void record_many(size_t count, char *path) {
    for (size_t i = 0; i < count; i += 500) {
        Mapping batch[500];

        for (size_t n = 0; n < ELEMENTSOF(batch); n++) {
            batch[n] = pages(10 + i + n, 11 + i + n, 8, 100 + i + n);
            batch[n].path = path;
        }
        cr_assert_eq(code_map_add_recorded(&map, list_of(batch, ELEMENTSOF(batch))), 0);
    }
}

Test(code_map, a_flood_does_not_push_out_the_program_even_after_its_exit) {
    scan(10, pages(1, 2, 7, 0));
    record_many(12000, "x");
    cr_assert_eq(code_map_add_scanned(&map, &(Mappings){0}, 20000), 0);
    cr_assert_eq(map.history.count, CODE_MAP_MAX_MAPPINGS);
    cr_assert_eq(map.forgotten, 12001 - CODE_MAP_MAX_MAPPINGS);
    cr_assert_eq(map.history.items[0].inode, 7);
    cr_assert_eq(map.history.items[CODE_MAP_MAX_MAPPINGS - 1].since_ns, 100 + 11999);
}

Test(code_map, long_paths_are_charged_and_kept_within_the_limit) {
    Limit limits[RESOURCE_COUNT] = {[RESOURCE_SNAPSHOT_MEMORY] = {GIB, MIB}};
    Quota *quota;

    cr_assert_eq(quota_new(limits, &quota), 0);
    Account *account = quota_account(quota, 1001);
    map.memory = charge_of(account, RESOURCE_SNAPSHOT_MEMORY);
    record_many(1000, format("%4000s", ""));
    scan(20000, pages(1, 2, 7, 0));
    cr_assert(map.history.count > 100 && map.history.count < 320);
    cr_assert_gt(account_used(account, RESOURCE_SNAPSHOT_MEMORY), 128 * KIB);

    code_map_clear(&map);
    cr_assert_eq(account_used(account, RESOURCE_SNAPSHOT_MEMORY), 0);
    map.memory.account = NULL;
    quota_free(quota);
}
