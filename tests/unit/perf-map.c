#include "client/trace/trace.h"
#include "tests/support/support.h"

SUITE(perf_map);

typedef struct Parsed {
    Trace *trace;
    PerfMap *map;
    BadLines bad;
} Parsed;

static void release_trace(void *trace) {
    trace_free(trace);
}

static Parsed parse_bytes(const void *data, size_t size) {
    Parsed parsed;

    cr_assert_eq(trace_new(&parsed.trace), 0);
    at_teardown(release_trace, parsed.trace);
    cr_assert_eq(perf_map_parse((Bytes){data, size}, &parsed.map, &parsed.bad), 0);
    cr_assert_eq(ARRAY_PUSH(&parsed.trace->perf_maps, parsed.map), 0);
    return parsed;
}

#define parse(literal) parse_bytes(literal, sizeof(literal) - 1)

static SymbolSpan find(Parsed parsed, uint64_t address) {
    SymbolSpan span;
    int r = perf_map_find(parsed.map, address, parsed.trace->symbols, &span);

    if (r != (span.symbol ? 0 : -ENOENT))
        cr_assert_fail("%d at %#jx", r, address);
    return span;
}

/* Every named stretch, as "START-END NAME;". */
static const char *listing(Parsed parsed) {
    const char *text = "";

    for (SymbolSpan span = {0}; span.end < UINT64_MAX;) {
        span = find(parsed, span.end);
        if (span.symbol)
            text = format("%s%jx-%jx %s;", text, span.start, span.end, span.symbol->name);
    }
    return text;
}

Test(perf_map, every_way_of_writing_it_gives_the_same_names) {
    Parsed maps[] = {
        parse("a0 1f JS:*f a.js:1\nc0 b g\n"),
        parse("0xa0 0x1f JS:*f a.js:1\n0XC0 0XB g"),
        parse("\xef\xbb\xbf"
              "A0 1F JS:*f a.js:1\r\n\r\nC0 B g\r\n"),
        parse("a0 1f JS:*f a.js:1\rc0 b g\r"),
        parse("  000000000000000000a0\t1f   JS:*f a.js:1 \n\nc0  b\tg\n"),
    };

    for (size_t i = 0; i < ELEMENTSOF(maps); i++) {
        cr_assert_str_eq(listing(maps[i]), "a0-bf JS:*f a.js:1;c0-cb g;", "map %zu", i);
        cr_assert_eq(maps[i].bad.count, 0);
    }
    cr_assert_str_eq(listing(parse("")), "");
}

Test(perf_map, a_bad_line_costs_only_itself) {
    Parsed parsed = parse("10 4 first\n"
                          "a remark\n"
                          "20 4\n"
                          "20 4x name\n"
                          "-20 4 negative\n"
                          "0x 4 empty\n"
                          "20 4 a\0b\n"
                          "10000000000000020 4 too long\n"
                          "ffffffffffffffff 2 wraps\n"
                          "30 4 last\n"
                          "40 1");

    cr_assert_str_eq(listing(parsed), "10-14 first;30-34 last;");
    cr_assert_eq(parsed.bad.count, 9);
    cr_assert_eq(parsed.bad.first, 2);
}

Test(perf_map, later_lines_win_where_they_overlap) {
    cr_assert_str_eq(listing(parse("10 10 old\n10 10 new\n")), "10-20 new;");
    cr_assert_str_eq(listing(parse("14 2 a\n18 2 b\n10 10 new\n")), "10-20 new;");
    cr_assert_str_eq(listing(parse("10 10 old\n14 2 new\n18 0 empty\n")),
                     "10-14 old;14-16 new;16-20 old;");
}

Test(perf_map, a_function_that_was_compiled_twice_is_one_symbol) {
    Parsed parsed = parse("10 4 f\n20 4 g\n30 4 f\n");

    cr_assert_eq(find(parsed, 0x10).symbol, find(parsed, 0x33).symbol);
    cr_assert_neq(find(parsed, 0x10).symbol, find(parsed, 0x20).symbol);
}

Test(perf_map, random_lines_agree_with_painting_each_address) {
    enum { LINES = 2000, ADDRESSES = 30000, LONGEST = 900 };
    static int painted[ADDRESSES + LONGEST];
    static char text[LINES * sizeof("ffff fff 2000\n")];
    unsigned seed = 1;
    size_t size = 0;

    for (int line = 1; line <= LINES; line++) {
        int start = rand_r(&seed) % ADDRESSES, length = rand_r(&seed) % (line % 40 ? 20 : LONGEST);

        size += (size_t)sprintf(text + size, "%x %x %d\n", start, length, line);
        while (length-- > 0)
            painted[start + length] = line;
    }

    Parsed parsed = parse_bytes(text, size);
    for (size_t address = 0; address < ELEMENTSOF(painted); address++) {
        const Symbol *symbol = find(parsed, address).symbol;

        if ((symbol ? strtol(symbol->name, NULL, 10) : 0) != painted[address])
            cr_assert_fail("%#zx is not line %d's", address, painted[address]);
    }
}

Test(perf_map, anonymous_code_has_one_symbol_from_name_to_name) {
    Region mapping = {0x1000, 0x2000, .path = "//anon"};
    Parsed parsed = parse("1400 100 f\n1f00 1000 g\n");
    AddressSpace *space;

    cr_assert_eq(address_space_new(parsed.trace->symbols, &mapping, 1, &space), 0);
    cr_assert_eq(ARRAY_PUSH(&parsed.trace->spaces, space), 0);
    address_space_use_perf_map(space, parsed.map);

    SymbolSpan between = address_space_symbol(space, 0x1600, 0);
    cr_assert_str_eq(between.symbol->name, "0x1500");
    cr_assert(between.start == 0x1500 && between.end == 0x1f00);
    cr_assert_eq(address_space_symbol(space, 0x1eff, 0).symbol, between.symbol);
    cr_assert_str_eq(address_space_symbol(space, 0x13ff, 0).symbol->name, "0x1000");
    cr_assert_str_eq(address_space_symbol(space, 0x14ff, 0).symbol->name, "f");
    cr_assert_eq(address_space_symbol(space, 0x1f00, 0).end, 0x2000);
}
