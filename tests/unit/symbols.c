#include <dlfcn.h>

#include "tests/support/support.h"
#include "tests/unit/live-space.h"

SUITE(symbols);

/* Calls `visit` for each stretch of a file. */
static void walk(const char *path, void (*visit)(Trace *, SymbolSpan, void *), void *context) {
    Trace *trace = trace_of_file(path);

    for (uint64_t at = 0; at < image_bytes(trace->images.items[0]).size;) {
        SymbolSpan span = address_space_symbol(trace->spaces.items[0], at, 0);

        if (!span.symbol || span.start > at || span.end <= at)
            cr_assert_fail("no span around 0x%jx", at);
        visit(trace, span, context);
        at = span.symbol->kind == SYMBOL_UNNAMED && span.end == at + 1 ? at + 64 : span.end;
    }
}

static void print_span(_unused_ Trace *trace, SymbolSpan span, void *file) {
    fprintf(file, "%s %jx-%jx\n", span.symbol->name, span.start, span.end);
}

static char *listing_of(const char *path) {
    FILE *file = fopen(scratch("listing"), "we");

    cr_assert_not_null(file);
    walk(path, print_span, file);
    fclose(file);
    return read_text(scratch("listing"));
}

Test(symbols, aliases_go_by_their_everyday_name) {
    AddressSpace *space = trace_of_process(getpid())->spaces.items[0];
    void *libc = dlopen("libc.so.6", RTLD_LAZY), *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY);
    const char *names[] = {"malloc", "free", "write", "printf", "nanosleep", "fork"};

    for (size_t i = 0; i < ELEMENTSOF(names); i++) {
        uint64_t address = (uintptr_t)dlsym(libc, names[i]);
        SymbolSpan span = address_space_symbol(space, address + 1, 0);

        cr_assert_str_eq(span.symbol->name, names[i]);
        cr_assert_eq(span.start, address);
    }

    cr_assert_not_null(vdso);
    const Symbol *symbol =
        address_space_symbol(space, (uintptr_t)dlsym(vdso, "__vdso_time"), 0).symbol;
    cr_assert_str_eq(symbol->name, "time");
    cr_assert_str_eq(symbol->image, "[vdso]");
}

Test(symbols, plt_stubs_are_where_objdump_has_them) {
    char *code = ok(run("objdump", "--disassemble", program("stacks")));
    const char *listing = listing_of(program("stacks"));
    size_t stubs = 0;

    for (char *line; (line = strsep(&code, "\n"));) {
        if (!strstr(line, "@plt>:"))
            continue;

        uint64_t address = strtoull(line, &line, 16);
        assert_contains(listing, format("\n%.*s %jx-", (int)strlen(line) - 4, line + 2, address));
        stubs++;
    }
    cr_assert_gt(stubs, 10);
}

Test(symbols, stripping_costs_the_names_but_not_the_bounds) {
    const char *names[] = {"main", "churn", "spin", "descend", "handler"};

    ok(run("strip", "-o", scratch("bare"), program("stacks")));
    const char *named = listing_of(program("stacks")), *bare = listing_of(scratch("bare"));

    for (size_t i = 0; i < ELEMENTSOF(names); i++) {
        const char *label = format("\n%s ", names[i]);

        assert_contains(named, label);
        assert_lacks(bare, label);

        const char *range = strstr(named, label) + strlen(label);
        assert_contains(bare, format("\nbare+0x%.*s %.*s\n", (int)strcspn(range, "-"), range,
                                     (int)strcspn(range, "\n"), range));
    }
}

static void read_rule(Trace *trace, SymbolSpan span, void *count) {
    _cleanup_(frame_rule_freep) FrameRule *rule = NULL;

    *(size_t *)count += image_frame_rule(trace->images.items[0], span.end - 1, &rule) >= 0;
}

Test(symbols, damaged_files_still_give_every_address_a_name) {
    ok(run("strip", "--strip-debug", "-o", scratch("sound"), program("stacks")));
    Bytes sound = read_file(scratch("sound"));
    _cleanup_free_ uint8_t *copy = malloc(sound.size);
    size_t rules = 0;
    unsigned seed = 1;

    for (int round = 0; round < 200; round++) {
        const char *path = scratch(format("damaged-%d", round));

        memcpy(copy, sound.data, sound.size);
        for (int i = 0; i < round; i++)
            copy[rand_r(&seed) % sound.size] = (uint8_t)rand_r(&seed);
        write_file(path, copy, round % 10 == 9 ? rand_r(&seed) % sound.size : sound.size);
        walk(path, read_rule, &rules);
    }
    cr_assert_gt(rules, 1000);
}

/* gcc may leave a sanitizer's constructors out of their unit's ranges, by which libdw finds lines.
 */
static bool is_sanitizer_constructor(const char *name) {
    return skip_prefix(name, "_sub_I_") || skip_prefix(name, "_sub_D_");
}

static void print_source(_unused_ Trace *trace, SymbolSpan span, void *file) {
    SourceLine source = symbol_source(span.symbol);

    if (source.file && !is_sanitizer_constructor(span.symbol->name))
        fprintf(file, "%s %s:%u\n", span.symbol->name, source.file, source.line);
}

/* Returns the path of the list. */
static const char *list_sources(const char *binary, const char *compression) {
    const char *copy = scratch(compression), *list = format("%s.list", copy);
    FILE *file = fopen(list, "we");

    cr_assert_not_null(file);
    ok(run("objcopy", format("--compress-debug-sections=%s", compression), binary, copy));
    walk(copy, print_source, file);
    fclose(file);
    return list;
}

/* We run compressed line tables ourselves, and leave the others to libdw. */
Test(symbols, every_function_has_the_line_that_libdw_gives_it) {
    const char *binaries[] = {product("ptctl"), program("detours-c++"), scratch("by-clang")};

    ok(run("clang", "-O2", "-gdwarf-5", "-ffunction-sections", "-Wl,--gc-sections", "-o",
           scratch("by-clang"), source_path("tests/programs/inlining.c")));
    for (size_t i = 0; i < ELEMENTSOF(binaries); i++) {
        const char *ours = list_sources(binaries[i], "zlib");
        Result difference = run("diff", list_sources(binaries[i], "none"), ours);

        assert_contains(read_text(ours), "main ");
        cr_assert_eq(difference.status, 0, "%s: %.2000s", binaries[i], difference.out);
    }
}
