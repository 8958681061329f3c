/* A probe changes no result: not by the instruction under it, nor by landing in the wrong file. */
#include "tests/guest/support/probes.h"

#include <sys/mount.h>
#include <sys/stat.h>

#include "common/io.h"
#include "tests/guest/probed/caller.h"

GUEST_SUITE(probes);

#define CALLER "/opt/tests/caller"
#define SITES "/opt/tests/libsites.so"
#define FIRST_EDITION "/opt/tests/libanswer-1.so"
#define SECOND_EDITION "/opt/tests/libanswer-2.so"

#define FIRST_ANSWER 1
#define SECOND_ANSWER 0x2222222222222222

/* The bits of twice and of four times CALLER_REAL. */
#define DOUBLED_BITS 0x4008000000000000
#define QUADRUPLED_BITS 0x4018000000000000

enum { OPCODE_CALL = 0xe8 };

static const char *ask(Child *caller, const char *verb, const char *object) {
    child_write_line(caller, format("%s %s", verb, object));
    return child_read_line(caller);
}

static void load(Child *caller, const char *library) {
    const char *answer = ask(caller, "load", library);

    cr_assert_str_eq(answer, "loaded", "%s", answer);
}

static void unload(Child *caller) {
    cr_assert(streq(ask(caller, "unload", ""), "unloaded"));
}

static Child *start_with(const char *library) {
    Child *caller = start_idle(CALLER);

    load(caller, library);
    return caller;
}

static void assert_returns(Child *caller, const char *function, uint64_t expected) {
    uint64_t result = strtoull(ask(caller, "call", function), NULL, 16);

    cr_assert_eq(result, expected, "%s() returned %#jx, not %#jx", function, result, expected);
}

static const char *session_name(const Child *caller) {
    return format("caller-%d", caller->pid);
}

#define try_attach(caller, ...)                                                         \
    ptctl_as(ALICE, "attach", format("%d", (caller)->pid), "--engine=sample", "--name", \
             session_name(caller), ##__VA_ARGS__)

/* Calls a function until the session has a recording, and returns that one's trigger. */
static json_object *call_until_recorded(Child *caller, const char *function, uint64_t expected) {
    const char *recording;

    AWAIT((assert_returns(caller, function, expected),
           recording = first_recording(session_name(caller))));
    assert_returns(caller, function, expected);

    json_object *manifest = manifest_of(recording);
    assert_lacks(text_at(manifest, "/reason"), "has not returned");
    return json_at(manifest, "/trigger");
}

/* The trigger fires with no false argument, and `function` returns what it should meanwhile. */
static Child *assert_fires_harmlessly(const char *trigger, const char *function,
                                      uint64_t expected) {
    Child *caller = start_with(SITES);

    assert_returns(caller, function, expected);
    ok(try_attach(caller, trigger));

    json_object *hit = call_until_recorded(caller, function, expected);

    /* That function overwrites its argument before the first safe instruction. */
    if (!streq(function, "begins_with_vmovq") || length_at(hit, "/arguments") > 0)
        cr_assert_eq(strtoull(text_at(hit, "/arguments/0"), NULL, 16), CALLER_INTEGER, "%s",
                     json_to_line(hit));
    return caller;
}

/* Without this, hardware breakpoints alone could pass all the rest. */
Test(probes, an_ordinary_function_gets_a_uprobe_at_its_entry) {
    Child *caller = assert_fires_harmlessly("--on-call=ordinary", "ordinary", CALLER_INTEGER + 1);
    Offsets breakpoints = breakpoints_in(caller, SITES);
    json_object *manifest = manifest_of(first_recording(session_name(caller)));

    cr_assert_eq(breakpoints.count, 1);
    cr_assert_eq(breakpoints.items[0], strtoull(ask(caller, "offset", "ordinary"), NULL, 10));
    cr_assert_eq(strtoull(text_at(manifest, "/probes/0/offset"), NULL, 16), breakpoints.items[0]);
}

Test(probes, a_function_may_begin_with_a_vex_instruction) {
    static const struct {
        const char *name;
        uint64_t result;
    } functions[] = {
        {"begins_with_vmovq", CALLER_REAL_BITS + 1},
        {"begins_with_vmovdqu", CALLER_REAL_BITS},
        {"begins_with_vpshufd", CALLER_REAL_BITS >> 32},
        {"begins_with_vpcmpeqb", UINT64_MAX},
        {"begins_with_vpsubsb", 0},
        {"begins_with_vpsubsw", 0},
        {"begins_with_vpor", CALLER_REAL_BITS | 0x1111},
    };

    for (size_t i = 0; i < ELEMENTSOF(functions); i++)
        ok(child_finish(assert_fires_harmlessly(format("--on-call=%s", functions[i].name),
                                                functions[i].name, functions[i].result)));
}

Test(probes, a_timed_function_may_begin_with_a_vex_instruction) {
    assert_fires_harmlessly("--on-slow=begins_with_vmovq:1us", "begins_with_vmovq",
                            CALLER_REAL_BITS + 1);
}

Test(probes, a_return_site_may_hold_a_vex_instruction) {
    assert_fires_harmlessly("--on-slow=ends_by_a_jump:1us", "resumes_with_vmovq", DOUBLED_BITS);
}

/* QEMU has no shadow stacks, which such a probe would break. So this goes by the bytes. */
static void assert_no_call_is_probed(const Child *caller) {
    Offsets breakpoints = breakpoints_in(caller, SITES);
    Bytes file = read_file(SITES);

    ARRAY_FOREACH(offset, &breakpoints)
        cr_assert_neq(file.data[*offset], OPCODE_CALL, "the call at %#jx is probed", *offset);
}

Test(probes, a_call_at_an_entry_gets_no_breakpoint) {
    assert_no_call_is_probed(assert_fires_harmlessly("--on-call=begins_with_a_call",
                                                     "begins_with_a_call", DOUBLED_BITS));
}

Test(probes, a_call_at_a_return_site_gets_no_breakpoint) {
    assert_no_call_is_probed(assert_fires_harmlessly("--on-slow=ends_by_a_jump:1us",
                                                     "resumes_with_a_call", QUADRUPLED_BITS));
}

/* Keeps the inode, the size and the times, so that only the bytes tell. */
static void rewrite_in_place(const char *path, const char *source) {
    _cleanup_close_ int fd = open(path, O_WRONLY | O_CLOEXEC);
    Bytes bytes = read_file(source);
    struct stat before;

    cr_assert(fd >= 0 && fstat(fd, &before) == 0, "cannot open %s: %s", path, strerror(errno));
    cr_assert_eq(write_all(fd, bytes.data, bytes.size), 0);
    cr_assert_eq(futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim}), 0);
}

/* Padded, so that either edition fits. */
static const char *install_first_edition(const char *path) {
    ok(run("install", "-o", ALICE, FIRST_EDITION, path));
    cr_assert_eq(truncate(path, 64 * KIB), 0);
    return path;
}

static void assert_second_edition_is_probed_rightly(Child *caller, const char *library) {
    uint64_t entry = strtoull(ask(caller, "offset", "answer"), NULL, 10);

    call_until_recorded(caller, "answer", SECOND_ANSWER);

    Offsets breakpoints = breakpoints_in(caller, library);
    ARRAY_FOREACH(offset, &breakpoints)
        cr_assert_eq(*offset, entry, "a breakpoint at %#jx, for an entry at %#jx", *offset, entry);
}

Test(probes, a_library_that_is_rewritten_under_its_probe) {
    const char *library = install_first_edition(scratch("libanswer.so"));
    Child *caller = start_with(library);

    ok(try_attach(caller, "--on-call=answer"));
    cr_assert_eq(breakpoints_in(caller, library).count, 1);
    unload(caller);
    rewrite_in_place(library, SECOND_EDITION);
    load(caller, library);
    assert_second_edition_is_probed_rightly(caller, library);
}

Test(probes, a_library_that_is_rewritten_between_attach_and_arm) {
    const char *library = install_first_edition(scratch("libanswer.so"));
    Child *caller = start_with(library);

    ok(try_attach(caller));
    ok(ptctl_as(ALICE, "rm", snapshot_as(ALICE, session_name(caller)))); /* It stores the first. */
    rewrite_in_place(library, SECOND_EDITION);
    ok(ptctl_as(ALICE, "arm", session_name(caller), "--on-call=answer"));
    unload(caller);
    load(caller, library);
    assert_second_edition_is_probed_rightly(caller, library);
}

static void unmount(void *path) {
    cr_expect_eq(umount2(path, MNT_DETACH), 0);
}

#define mount_for_test(path, ...)                 \
    ({                                            \
        ok(run("mkdir", "-p", path));             \
        ok(run("mount", __VA_ARGS__, path));      \
        at_teardown(unmount, format("%s", path)); \
    })

/* Two directories, each with a libanswer.so. Alice owns the first edition, and root the second. */
typedef struct Twins {
    const char *alices;
    const char *roots;
} Twins;

static const char *library_in(const char *directory) {
    return format("%s/libanswer.so", directory);
}

static void fill(Twins twins) {
    ok(run("mkdir", "-p", twins.alices, twins.roots));
    install_first_edition(library_in(twins.alices));
    ok(run("install", SECOND_EDITION, library_in(twins.roots)));
    cr_assert_eq(truncate(library_in(twins.roots), 64 * KIB), 0);
    ok(run("touch", "-d", "2020-01-01", library_in(twins.alices), library_in(twins.roots)));
}

/* Each subvolume counts its inodes from the same number. */
static Twins twins_on_btrfs(void) {
    Twins twins = {scratch("btrfs/alices"), scratch("btrfs/roots")};

    ok(run("truncate", "-s", "16M", scratch("disk")));
    ok(run("mkfs.btrfs", "--quiet", "--mixed", scratch("disk")));
    mount_for_test(scratch("btrfs"), "-t", "btrfs", "-o", "loop", scratch("disk"));
    ok(run("btrfs", "subvolume", "create", twins.alices));
    ok(run("btrfs", "subvolume", "create", twins.roots));
    fill(twins);
    return twins;
}

/* So does each tmpfs, and the overlay tells its layers apart only by the highest bits. */
static Twins twins_on_an_overlay(void) {
    mount_for_test(scratch("upper"), "-t", "tmpfs", "none");
    mount_for_test(scratch("lower"), "-t", "tmpfs", "none");
    fill((Twins){scratch("upper/alices"), scratch("lower/roots")});
    mount_for_test(scratch("overlay"), "-t", "overlay", "none", "-o",
                   format("xino=on,lowerdir=%s:%s", scratch("upper"), scratch("lower")));
    return (Twins){scratch("overlay/alices"), scratch("overlay/roots")};
}

static uint32_t inode_in(const char *directory) {
    struct stat status;

    cr_assert_eq(stat(library_in(directory), &status), 0);
    return (uint32_t)status.st_ino;
}

/* From now on the path of Alice's library leads to root's. */
static void cover(Twins twins) {
    cr_assert_eq(inode_in(twins.alices), inode_in(twins.roots));
    mount_for_test(twins.alices, "-o", "bind", twins.roots);
}

/* The offset comes from a file that Alice wrote, and must not reach one that she cannot write. */
static void assert_twin_is_not_probed(Twins twins) {
    Child *caller = start_with(library_in(twins.alices));

    ok(try_attach(caller));
    cover(twins);

    Result armed = ptctl_as(ALICE, "arm", session_name(caller), "--on-call=only_in_the_first");
    if (armed.status != 0)
        assert_refused(armed, 1, "only_in_the_first");

    load(caller, library_in(twins.roots));
    snapshot_as(ALICE, session_name(caller)); /* The daemon has then seen the new mapping. */
    cr_assert_eq(breakpoints_in(caller, library_in(twins.roots)).count, 0);
    assert_returns(caller, "answer", SECOND_ANSWER);
}

/* A recording has the file that was mapped, or none. */
static void assert_twin_is_not_recorded(Twins twins) {
    Child *caller = start_with(library_in(twins.alices));
    Bytes mapped = read_file(library_in(twins.alices));
    json_object *image;

    cover(twins);
    ok(try_attach(caller));
    assert_returns(caller, "answer", FIRST_ANSWER);

    const char *recording = snapshot_as(ALICE, session_name(caller));
    json_object *mapping =
        json_find(json_at(manifest_of(recording), "/mappings"), "path", library_in(twins.alices));
    cr_assert_not_null(mapping);
    if (json_object_object_get_ex(mapping, "image", &image)) {
        Bytes saved = read_file(format("%s/%s", recording, json_object_get_string(image)));

        cr_assert(saved.size == mapped.size && memcmp(saved.data, mapped.data, saved.size) == 0,
                  "another file was saved for %s", json_to_line(mapping));
    }
}

Test(probes, a_file_with_the_same_inode_number_on_btrfs_is_not_probed) {
    assert_twin_is_not_probed(twins_on_btrfs());
}

Test(probes, a_file_with_the_same_inode_number_on_btrfs_is_not_recorded) {
    assert_twin_is_not_recorded(twins_on_btrfs());
}

Test(probes, a_file_with_the_same_inode_number_on_an_overlay_is_not_probed) {
    assert_twin_is_not_probed(twins_on_an_overlay());
}

Test(probes, a_file_with_the_same_inode_number_on_an_overlay_is_not_recorded) {
    assert_twin_is_not_recorded(twins_on_an_overlay());
}

/* Refusing all files there would pass the four above. */
Test(probes, triggers_work_on_btrfs_and_on_an_overlay) {
    Twins places[] = {twins_on_btrfs(), twins_on_an_overlay()};

    for (size_t i = 0; i < ELEMENTSOF(places); i++) {
        Child *caller = start_with(library_in(places[i].roots));

        ok(try_attach(caller, "--on-call=answer"));
        call_until_recorded(caller, "answer", SECOND_ANSWER);
    }
}

/* The daemon is stopped for the exec, so the setuid program meets whatever the kernel leaves. */
Test(probes, a_setuid_program_is_right_after_the_exec_and_soon_has_no_probe) {
    const char *setuid_caller = scratch("setuid-caller");
    Child *caller = start_with(SITES);

    ok(run("install", "-o", BOB, "-m", "4755", CALLER, setuid_caller));
    ok(try_attach(caller, "--on-call=ordinary", "--on-slow=begins_with_vmovq:1h"));
    cr_assert_gt(breakpoints_in(caller, SITES).count, 0);

    void *daemon = suspend(daemon_pid());
    cr_assert(streq(ask(caller, "exec", setuid_caller), "ready"));
    cr_assert(streq(ask(caller, "euid", ""), "1002"));
    load(caller, SITES);
    assert_returns(caller, "ordinary", CALLER_INTEGER + 1);
    assert_returns(caller, "begins_with_vmovq", CALLER_REAL_BITS + 1);
    resume(daemon);

    AWAIT(breakpoints_in(caller, SITES).count == 0);
    assert_returns(caller, "ordinary", CALLER_INTEGER + 1);
    cr_assert_null(first_recording(session_name(caller)));
    ok(child_finish(caller));
}
