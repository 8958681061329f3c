/*
 * Stacks, names and lines, for whatever ordinary toolchains make. CI takes each way to finish a
 * program once, with a seeded choice of the rest. $PTTRACE_EVERY_TOOLCHAIN takes every combination.
 */
#include "common/io.h"
#include "common/symbols/elf-symbols.h"
#include "tests/system/binaries.h"

TestSuite(toolchains, .fini = support_teardown);

#define SOURCE source_path("tests/programs/toolchain.c")
#define BINARY scratch("case/program")
#define DEBUG_FILE scratch("case/program.debug")
#define SHARED_FILE scratch("case/shared.debug")
#define SYMFS scratch("case/symfs")
#define BUILD_ID "0123456789abcdef0123456789abcdef01234567"
#define BY_BUILD_ID "/usr/lib/debug/.build-id/01/23456789abcdef0123456789abcdef01234567.debug"

static void move_below_symfs(const char *from, const char *to) {
    move(from, format("%s%s", SYMFS, to));
}

/* Ways to finish a program once it is linked */

static void keep(void) {
}

static void compress_by_zlib(void) {
    ok(run("objcopy", "--compress-debug-sections=zlib", BINARY));
}

static void compress_by_zstd(void) {
    ok(run("objcopy", "--compress-debug-sections=zstd", BINARY));
}

static void strip_debug(void) {
    ok(run("strip", "--strip-debug", BINARY));
}

static void strip_all(void) {
    ok(run("strip", BINARY));
}

static void strip_sections(void) {
    drop_section_headers(BINARY);
}

static void split_by_link(void) {
    ok(run("objcopy", "--only-keep-debug", BINARY, DEBUG_FILE));
    ok(run("objcopy", "--strip-all", "--add-gnu-debuglink", DEBUG_FILE, BINARY));
}

static void split_by_link_below_symfs(void) {
    compress_by_zlib();
    split_by_link();
    move_below_symfs(DEBUG_FILE, DEBUG_FILE);
}

static void split_by_build_id(void) {
    ok(run("objcopy", "--only-keep-debug", "--compress-debug-sections=zstd", BINARY, DEBUG_FILE));
    move_below_symfs(DEBUG_FILE, BY_BUILD_ID);
    strip_sections();
}

static void share_as(const char *name) {
    ok(run("cp", BINARY, scratch("case/twin")));
    ok(run("dwz", "-m", SHARED_FILE, "-M", name, BINARY, scratch("case/twin")));
}

static void share(void) {
    share_as(path_basename(SHARED_FILE));
}

/* As in a debug package of Debian's. */
static void share_below_symfs(void) {
    share_as("/usr/lib/debug/.dwz/toolchain.debug");
    ok(run("objcopy", "--compress-debug-sections=zlib", SHARED_FILE));
    move_below_symfs(SHARED_FILE, "/usr/lib/debug/.dwz/toolchain.debug");
    ok(run("objcopy", "--only-keep-debug", "--compress-debug-sections=zlib", BINARY, DEBUG_FILE));
    move_below_symfs(DEBUG_FILE, BY_BUILD_ID);
    strip_all();
}

/* A file of another build is as good as none. */
static void share_and_replace(void) {
    share();
    ok(run("cp", program("shop"), SHARED_FILE));
}

static void lose_dwo(void) {
    cr_assert_eq(unlink(scratch("case/program.dwo")), 0);
}

typedef struct Finish {
    const char *name;
    void (*apply)(void);
    const char *flag;
    enum { KNOWS_EXPORTS, KNOWS_NAMES, KNOWS_LINES, KNOWS_INLINED } knows;
    bool keeps_debug_frame;
    const char *note;
} Finish;

/* dwz cannot read clang's DWARF 5. */
static const Finish finishes[] = {
    {"as built", keep, "-g", KNOWS_INLINED, true},
    {"zlib", compress_by_zlib, "-g", KNOWS_INLINED, true},
    {"zstd", compress_by_zstd, "-g", KNOWS_INLINED, true},
    {"no DWARF", strip_debug, "-g", KNOWS_NAMES, false, "has no debug information"},
    {"no symbols", strip_all, "-g", KNOWS_EXPORTS, false, "is stripped"},
    {"no sections", strip_sections, "-g", KNOWS_EXPORTS, false, "is stripped"},
    {"debuglink", split_by_link, "-g", KNOWS_INLINED},
    {"debuglink below symfs", split_by_link_below_symfs, "-g", KNOWS_INLINED},
    {"build-id below symfs", split_by_build_id, "-g", KNOWS_INLINED},
    {"dwo", keep, "-gsplit-dwarf", KNOWS_INLINED, true},
    {"dwo lost", lose_dwo, "-gsplit-dwarf", KNOWS_LINES, true, "lacks a readable .dwo"},
    {"dwz", share, "-gdwarf-4", KNOWS_INLINED, true},
    {"dwz below symfs", share_below_symfs, "-gdwarf-4", KNOWS_INLINED},
    {"dwz replaced", share_and_replace, "-gdwarf-4", KNOWS_LINES, true, "that dwz shared"},
};

static const char *const compilers[] = {"gcc", "clang"};
static const char *const linkers[] = {"bfd", "gold", "lld", "mold"};
static const char *const kinds[] = {"-pie", "-no-pie", "-static", "-static-pie"};

enum { TOOLCHAINS = ELEMENTSOF(compilers) * ELEMENTSOF(linkers) * ELEMENTSOF(kinds) * 2 };

typedef struct Toolchain {
    const char *compiler, *linker, *kind;
    bool has_eh_frame; /* Otherwise the program's own code has only .debug_frame. */
} Toolchain;

static Toolchain toolchain_numbered(size_t n) {
    return (Toolchain){compilers[n % 2], linkers[n / 2 % 4], kinds[n / 8 % 4], n / 32 == 0};
}

static bool can_link(Toolchain toolchain) {
    return !streq(toolchain.linker, "gold") || !streq(toolchain.kind, "-static-pie");
}

static bool is_static(Toolchain toolchain) {
    return skip_prefix(toolchain.kind, "-static");
}

static void build(Toolchain toolchain, const Finish *finish) {
    const char *object = scratch("case/program.o");

    ok(run("rm", "-rf", scratch("case")));
    cr_assert_eq(make_directories(SYMFS, 0755), 0);
    ok(run(toolchain.compiler, "-O2", "-g", finish->flag, "-fomit-frame-pointer",
           "-ffunction-sections", strstr(toolchain.kind, "no-pie") ? "-fno-pie" : "-fpie",
           toolchain.has_eh_frame ? "-fasynchronous-unwind-tables"
                                  : "-fno-asynchronous-unwind-tables",
           "-c", SOURCE, "-o", object));
    ok(run(toolchain.compiler, format("-fuse-ld=%s", toolchain.linker), toolchain.kind,
           is_static(toolchain) ? "-O2" : "-rdynamic",
           format("-Wl,--gc-sections,--build-id=0x%s", BUILD_ID), object, "-o", BINARY));
}

typedef struct Sought {
    const char *name;
    uint64_t address;
} Sought;

static int match_function(const ElfFunction *function, void *context) {
    Sought *sought = context;

    if (streq(function->name, sought->name))
        sought->address = function->address;
    return 0;
}

/* What a function will be called once the program has lost its symbols. */
static const char *nameless(const char *name) {
    _cleanup_close_ int fd = open(BINARY, O_RDONLY | O_CLOEXEC);
    _cleanup_(elf_endp) Elf *elf = NULL;
    Sought sought = {name};
    uint64_t offset;
    Error error;

    cr_assert_eq(elf_open_x86_64(fd, &elf, &error), 0);
    elf_visit_functions(elf, match_function, &sought);
    cr_assert_eq(elf_address_to_offset(elf, sought.address, &offset), 0);
    return format("program+0x%jx", offset);
}

static const char *expected_name(Toolchain toolchain, const Finish *finish, const char *name,
                                 bool exported) {
    return finish->knows > KNOWS_EXPORTS || (exported && !is_static(toolchain)) ? name
                                                                                : nameless(name);
}

static const char *record_program(void) {
    const char *out = ok(ptctl("run", "--engine", "sample", "--frequency", "1999", "--", BINARY));

    return strrchr(out, '\n') ? strrchr(out, '\n') + 1 : out;
}

/* What is wrong, or NULL. */
static const char *check_lines(const Finish *finish, const char *recording) {
    json_object *report = parse_json(ok(ptctl("report", "--json", "--symfs", SYMFS, recording)));
    json_object *leaf = function_in(report, "leaf");

    if (!leaf || !json_object_object_get(leaf, "line"))
        return leaf && finish->knows < KNOWS_LINES ? NULL : "leaf has no line";
    if (int_at(leaf, "/line") != line_with(SOURCE, "void leaf(") ||
        !strstr(text_at(leaf, "/file"), "programs/toolchain.c"))
        return json_to_line(leaf);
    return NULL;
}

static const char *check(Toolchain toolchain, const Finish *finish) {
    build(toolchain, finish);
    const char *leaf = expected_name(toolchain, finish, "leaf", false);
    const char *callers = format("%s;%s;%s%s;", expected_name(toolchain, finish, "main", true),
                                 expected_name(toolchain, finish, "outer", true),
                                 finish->knows == KNOWS_INLINED ? "middle;" : "",
                                 expected_name(toolchain, finish, "work", false));
    finish->apply();

    const char *recording = record_program();
    Result folded = ptctl("decode", recording, "--symfs", SYMFS, "--format", "folded", "-o", "-");
    bool can_unwind = toolchain.has_eh_frame || finish->keeps_debug_frame;
    const char *note = can_unwind ? finish->note : "has no unwind tables";

    ok(folded);
    if (count_lines(folded.err, BINARY) != (note ? 1 : 0) || (note && !strstr(folded.err, note)))
        return format("the notes are: %s", folded.err);
    if (can_unwind && (share_of_stacks(folded.out, leaf, format("%s%s ", callers, leaf)) < 95 ||
                       strstr(folded.out, format("unknown];%s", callers))))
        return format("wanted %s%s in:\n%s", callers, leaf, folded.out);
    return finish->knows > KNOWS_EXPORTS ? check_lines(finish, recording) : NULL;
}

Test(toolchains, stacks_names_and_lines_are_right_or_a_note_says_why_not) {
    size_t checked = 0, failed = 0;
    unsigned seed = 17;

    daemon_start(NULL);
    for (const Finish *finish = finishes; finish < finishes + ELEMENTSOF(finishes); finish++) {
        size_t chosen;

        /* Where .debug_frame is stripped, little is left to check, so CI takes that only once. */
        do
            chosen = (size_t)rand_r(&seed) % TOOLCHAINS;
        while (!can_link(toolchain_numbered(chosen)) ||
               (!finish->keeps_debug_frame &&
                toolchain_numbered(chosen).has_eh_frame == (finish->apply == split_by_link)));

        for (size_t n = 0; n < TOOLCHAINS; n++) {
            Toolchain toolchain = toolchain_numbered(n);
            if (wants_every_toolchain() ? !can_link(toolchain) : n != chosen)
                continue;

            const char *fault = check(toolchain, finish);
            checked++;
            failed += fault != NULL;
            cr_expect_null(fault, "%s, %s, %s, %s, %s: %.2000s", toolchain.compiler,
                           toolchain.linker, toolchain.kind,
                           toolchain.has_eh_frame ? ".eh_frame" : ".debug_frame", finish->name,
                           fault);
        }
    }
    if (wants_every_toolchain())
        fprintf(stderr, "%zu of %zu builds are right\n", checked - failed, checked);
}

Test(toolchains, discarded_code_lends_no_lines_or_frames_to_real_code) {
    daemon_start(NULL);
    for (const char *const *version = ARGV("-gdwarf-4", "-gdwarf-5"); *version; version++) {
        const char *fault = check((Toolchain){"gcc", "bfd", "-pie", false},
                                  &(Finish){"", keep, *version, KNOWS_INLINED, true});

        cr_assert_null(fault, "with %s: %s", *version, fault);
    }
}

Test(toolchains, the_stubs_of_each_linker_are_named) {
    write_text(scratch("call.c"), "int getppid(void); int main(void) { return !getppid(); }");
    for (size_t i = 0; i < ELEMENTSOF(linkers); i++) {
        const char *directory = scratch(linkers[i]);

        ok(run("cc", format("-fuse-ld=%s", linkers[i]), scratch("call.c"), "-o", scratch("call")));
        ok(run(build_path("tests/rigs/ptgen/ptgen"), "-o", directory, scratch("call")));
        cr_assert_eq(
            figure_of(report_of(format("%s/recording", directory)), "getppid@plt", "/calls"), 1,
            "with %s", linkers[i]);
    }
}

Test(toolchains, code_that_was_moved_to_anonymous_memory_keeps_its_names_and_callers) {
    daemon_start(NULL);
    for (const char *const *when = ARGV("serve", "late"); *when; when++) {
        Child *target = target_start(ARGV(program("copied-text"), *when));
        const char *session = attach(target, "--engine", "sample");

        /* A snapshot finds the move, of which the kernel tells nobody. */
        perform(target, "");
        snapshot(session);
        perform(target, "");
        assert_stacks(stacks_of(snapshot(session)), ";usleep;", ";main;moved;usleep;", 1);
    }
}

Test(toolchains, a_32_bit_program_gets_a_note) {
    daemon_start(NULL);
    write_text(scratch("spin.s"), ".globl _start\n"
                                  "_start: mov $50000000, %ecx\n"
                                  "1: dec %ecx; jnz 1b\n"
                                  "mov $1, %eax; xor %ebx, %ebx; int $0x80\n");
    cr_assert_eq(make_directories(scratch("case"), 0755), 0);
    ok(run("cc", "-m32", "-nostdlib", "-static", scratch("spin.s"), "-o", BINARY));
    cr_assert_eq(count_lines(ptctl("report", record_program()).err, "32-bit"), 1);
}
