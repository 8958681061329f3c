#include "client/trace/trace.h"
#include "tests/support/support.h"

SUITE(address_space);

static void release_trace(void *trace) {
    trace_free(trace);
}

static AddressSpace *space_of(const Region *mappings, size_t count) {
    AddressSpace *space;
    Trace *trace;

    cr_assert_eq(trace_new(&trace), 0);
    at_teardown(release_trace, trace);
    cr_assert_eq(address_space_new(trace->symbols, mappings, count, &space), 0);
    cr_assert_eq(ARRAY_PUSH(&trace->spaces, space), 0);
    return space;
}

Test(address_space, a_mapping_in_the_middle_of_another_leaves_both_ends) {
    Region mappings[] = {{0x1000, 0x5000, .offset = 0x100, .path = "old"},
                         {0x2000, 0x3000, .since_ns = 50, .path = "new"}};
    AddressSpace *space = space_of(mappings, ELEMENTSOF(mappings));

    cr_assert_str_eq(address_space_find(space, 0x2000, 49)->path, "old");
    cr_assert_str_eq(address_space_find(space, 0x2000, 50)->path, "new");
    cr_assert_eq(address_space_find(space, 0x1fff, 50)->end, 0x2000);
    cr_assert_eq(address_space_find(space, 0x3000, 50)->offset, 0x2100);
    cr_assert_null(address_space_find(space, 0xfff, 50));
    cr_assert_null(address_space_find(space, 0x5000, 50));
    cr_assert_eq(address_space_next_change(space, 0), 50);
    cr_assert_eq(address_space_next_change(space, 50), UINT64_MAX);
}

Test(address_space, code_without_an_image_goes_by_its_place) {
    Region mappings[] = {{0x1000, 0x2000, .offset = 0x4000, .path = "/lib/gone.so"},
                         {0x7000, 0x8000, .path = "//anon"}};
    AddressSpace *space = space_of(mappings, ELEMENTSOF(mappings));
    const Symbol *symbol = address_space_symbol(space, 0x1010, 0).symbol;

    cr_assert_str_eq(symbol->name, "gone.so+0x4010");
    cr_assert_eq(address_space_symbol(space, 0x1010, 9).symbol, symbol);
    cr_assert_str_eq(address_space_symbol(space, 0x7010, 0).symbol->name, "0x7000");
    cr_assert_str_eq(address_space_symbol(space_of(NULL, 0), 0x10, 0).symbol->name, "0x10");
}

/* The last to cover the address by then, or else the last of the earliest to do so later. */
static const Region *search(const Region *mappings, size_t count, uint64_t address, uint64_t time) {
    const Region *found = NULL;

    for (const Region *mapping = mappings; mapping < mappings + count; mapping++)
        if (address >= mapping->start && address < mapping->end &&
            (!found || mapping->since_ns <= MAX(time, found->since_ns)))
            found = mapping;
    return found;
}

Test(address_space, thousands_of_overlapping_mappings_agree_with_a_plain_search) {
    enum { COUNT = 5000, ADDRESSES = 20000 };
    static Region mappings[COUNT];
    unsigned seed = 1;

    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t start = rand_r(&seed) % ADDRESSES, size = rand_r(&seed) % (i % 50 ? 30 : 3000);

        mappings[i] = (Region){start, start + size, i << 32, .since_ns = i / 3, .path = ""};
    }

    AddressSpace *space = space_of(mappings, COUNT);
    for (int i = 0; i < 5000; i++) {
        uint64_t address = rand_r(&seed) % ADDRESSES, time = rand_r(&seed) % (COUNT / 3);
        const Region *expected = search(mappings, COUNT, address, time);
        const Region *found = address_space_find(space, address, time);

        cr_assert(expected
                      ? found && found->offset - found->start == expected->offset - expected->start
                      : !found,
                  "address %ju at %ju", address, time);
    }
}
