/* Patch sites: they go on and off under a running program, and keep to their budget. */
#include <fcntl.h>
#include <signal.h>

#include "proto/switchboard.h"
#include "tests/support/trail.h"
#include "tests/system/triggering.h"

SUITE(trail_sites);

#define SOURCE(name) source_path("tests/programs/" name)
#define EVERY_CALL "--engine=trail", "--overhead=100%"
#define FOR_EACH_COMPILER \
    for (const char *const *compiler = ARGV("gcc", "clang"); *compiler; compiler++)

static const char *patched_by(const char *compiler) {
    return program(format("patched-%s", compiler));
}

static Child *start_patched(const char *compiler) {
    return target_start(ARGV(patched_by(compiler)));
}

/* With --sites before the compiler, or else with the flags of plain pttrail. */
#define build_plugin(name, ...)                                              \
    build_with_pttrail(name, __VA_ARGS__, "-shared", "-fPIC", "-DWORK=work", \
                       SOURCE("trail-plugin.c"))

static const char *notes_of(const char *recording) {
    return json_object_to_json_string(json_object_object_get(manifest_of(recording), "notes"));
}

static void assert_ends_well(Child *target) {
    play(target, "check=10");
    ok(child_finish(target));
}

static void assert_records_requests(Child *target, const char *session, size_t expected) {
    play(target, "request=2");

    const TrailCalls *calls = calls_of(snapshot(session));
    assert_count(calls, NULL, "request", expected);
    assert_count(calls, "request", "tiny", 2 * expected);
}

/* clang's sites keep the hook's address, so only gcc's code is as in its file again. */
Test(trail_sites, are_on_from_attach_to_stop) {
    daemon_start(NULL);
    FOR_EACH_COMPILER {
        Child *target = start_patched(*compiler);
        size_t when_off = 0;

        play(target, "request=5");
        cr_assert_eq(count_probes(target), 0);
        for (int round = 0; round < 2; round++) {
            const char *session = attach(target);
            size_t when_on = count_probes(target);

            assert_records_requests(target, session, 1);
            ok(ptctl("stop", session));
            if (round == 0 && streq(*compiler, "clang"))
                when_off = count_probes(target);
            cr_assert_eq(count_probes(target), when_off);
            cr_assert_gt(when_on, when_off);
        }
        assert_lacks(ok(run("readelf", "--dynamic", patched_by(*compiler))), "TEXTREL");
        assert_lacks(read_text(format("/proc/%d/maps", target->pid)), " rwx");
        assert_ends_well(target);
    }
}

Test(trail_sites, every_way_of_building_has_every_call) {
    const char *const *const ways[] = {
        ARGV("gcc", "-O0", "-no-pie", "-fno-pie", "-save-temps"),
        ARGV("gcc", "-O2", "-flto", "-fuse-ld=gold", "-pipe", "-fcf-protection"),
        ARGV("gcc", "-Os", "-ffunction-sections", "-Wl,--gc-sections", "-static"),
        ARGV("gcc", "-O2", "-ffunction-sections", "-Wl,--gc-sections", "-fuse-ld=mold"),
        ARGV("clang", "-O0", "-static"),
        ARGV("clang", "-Os", "-flto", "-fuse-ld=lld", "-fcf-protection"),
        ARGV("clang", "-O2", "-ffunction-sections", "-Wl,--gc-sections", "-fuse-ld=mold"),
        ARGV("clang", "-O1", "-ffunction-sections", "-Wl,--gc-sections", "-fuse-ld=lld"),
    };

    for (size_t i = 0; i < ELEMENTSOF(ways); i++) {
        const char *argv[16] = {SOURCE("with-pttrail.sh"), build_path("client/runtime"), "--sites"};
        size_t count = 3;

        for (const char *const *word = ways[i]; *word; word++)
            argv[count++] = *word;
        argv[count++] = "-fno-optimize-sibling-calls";
        argv[count++] = SOURCE("trail-scenes.c");
        argv[count++] = format("-o%s", scratch("scenes"));
        ok(run_argv(argv));
        ok(run("env", format("PTTRAIL_FILE=%s", scratch("trail")), scratch("scenes"), "work=3"));

        const TrailCalls *calls = calls_of(scratch("trail"));
        assert_count(calls, "work", "step", 3);
        assert_count(calls, "step", "leaf", 3);
    }
}

Test(trail_sites, the_archives_take_no_name_that_a_program_may_use) {
    char *names = ok(run("nm", "--extern-only", "--defined-only", "--just-symbols",
                         build_path("client/runtime/libpttrail.a"),
                         build_path("client/runtime/libpttrail-hooks.a")));

    assert_contains(names, "pttrail_record");
    for (const char *name; (name = strsep(&names, "\n"));)
        cr_assert(skip_prefix(name, "pttrail_") || skip_prefix(name, "__"), "%s", name);
}

Test(trail_sites, a_library_is_served_before_its_first_call_and_mixes_with_any_other) {
    const char *plugins[] = {build_plugin("gcc.so", "--sites", "gcc"),
                             build_plugin("clang.so", "--sites", "clang"),
                             build_plugin("hooked.so", "gcc")};

    daemon_start(NULL);
    for (int host_has_sites = 0; host_has_sites < 2; host_has_sites++) {
        Child *target = host_has_sites ? start_patched("gcc") : target_start(ARGV(SCENES, "serve"));
        const char *session = attach(target, "--engine=trail");

        for (size_t i = 0; i < ELEMENTSOF(plugins); i++) {
            child_write_line(target, format("plugin=%s", plugins[i]));
            while (!streq(child_read_line(target), "done"))
                continue;
        }

        const TrailCalls *calls = calls_of(snapshot(session));
        for (const char *const *name = ARGV("plugin_load", "plugin_run"); *name; name++)
            assert_count(calls, *name, "work", ELEMENTSOF(plugins));
        assert_count(calls, NULL, "plugin_unload", ELEMENTSOF(plugins));
    }
}

Test(trail_sites, go_on_again_after_an_exec_and_spare_a_forked_child) {
    daemon_start(NULL);
    FOR_EACH_COMPILER {
        Child *target = start_patched(*compiler);
        const char *session = attach(target, "--engine=trail");

        play(target, "fork");
        assert_records_requests(target, session, 1);
        play(target, "exec");
        assert_records_requests(target, session, 2);
        assert_ends_well(target);
    }
}

Test(trail_sites, need_next_to_none_of_a_coroutines_stack) {
    daemon_start(NULL);
    FOR_EACH_COMPILER {
        Child *target = start_patched(*compiler);
        const char *session = attach(target, EVERY_CALL);

        play(target, "small_stack");
        assert_count(calls_of(snapshot(session)), NULL, "tiny", 20000);
    }
}

Test(trail_sites, a_child_of_a_shell_that_was_run_has_an_area_of_its_own) {
    const char *script = format("exec 3<&0; \"$0\" <&3 & echo $! >%s; wait", scratch("pid"));

    daemon_start(NULL);
    write_text(scratch("pid"), "");
    Child *shell = target_start(ARGV(product("ptctl"), "run", "--engine=trail", "--", "sh", "-c",
                                     script, patched_by("gcc")));

    AWAIT(strchr(read_text(scratch("pid")), '\n'));
    assert_records_requests(
        shell, ok(ptctl("attach", text_trim(read_text(scratch("pid"))), "--engine=trail")), 1);
    ok(child_finish(shell));
}

Test(trail_sites, a_run_has_main_and_all_below_it) {
    daemon_start(NULL);
    FOR_EACH_COMPILER {
        char *out = ok(run("sh", "-c", "echo request=7 | \"$0\" run -- \"$1\" | tail -1",
                           product("ptctl"), patched_by(*compiler)));
        const TrailCalls *calls = calls_of(out);

        assert_count(calls, "", "main", 1);
        assert_count(calls, "request", "tiny", 7);
    }
}

/* `./dev bench trail` asks for 1,000 rounds. */
static void attach_and_stop_under_threads(const char *compiler) {
    long rounds = strtol(getenv("PTTRACE_ATTACH_ROUNDS") ?: "10", NULL, 10);

    daemon_start(NULL);
    Child *target = start_patched(compiler);
    play(target, format("churn=%s", build_plugin("plugin.so", "--sites", compiler)));
    for (long round = 0; round < rounds; round++) {
        const char *session =
            attach(target, "--engine=trail", round % 2 ? "--overhead=100%" : "--overhead=10%");

        play(target, "await_rounds");
        ok(ptctl("stop", session));
    }
    play(target, "settle");

    const char *session = attach(target, EVERY_CALL, "--buffer=16M");
    play(target, "check=1000");
    play(target, "request=100000");

    const char *recording = snapshot(session);
    const TrailCalls *calls = calls_of(recording);
    assert_count(calls, "request", "tiny", 100000);
    for (const char *const *name = ARGV("mix", "square", "halve", "widen", "add_up"); *name; name++)
        assert_count(calls, "check_results", *name, 1000);
    assert_count(calls, NULL, "throw_if_odd", 1000);
    cr_assert_eq(length_at(report_of(recording), "/switchedOff"), 0);
    assert_ends_well(target);
}

/* Without a timeout, as the number of rounds is open. */
TestSuite(trail_sites_stress, .fini = support_teardown);

Test(trail_sites_stress, gcc) {
    attach_and_stop_under_threads("gcc");
}

Test(trail_sites_stress, clang) {
    attach_and_stop_under_threads("clang");
}

/* Has batches run until the budget has acted, and returns the first recording that shows it. */
static const char *run_up_to_the_budget(Child *target, const char *session, size_t *ret_batches) {
    const char *recording = NULL;

    *ret_batches = 0;
    AWAIT((play(target, "batch=5"), ++*ret_batches, recording = snapshot(session),
           length_at(report_of(recording), "/switchedOff") > 0));
    return recording;
}

Test(trail_sites, the_budget_switches_off_the_hot_and_short_and_says_so) {
    daemon_start(NULL);
    FOR_EACH_COMPILER {
        Child *target = start_patched(*compiler);
        const char *session = attach(target, "--engine=trail");
        size_t batches;

        const char *recording = run_up_to_the_budget(target, session, &batches);
        json_object *report = report_of(recording);
        cr_assert_eq(length_at(report, "/switchedOff"), 1);
        cr_assert_str_eq(text_at(report, "/switchedOff/0/name"), "tiny");
        cr_assert(json_object_get_boolean(json_at(function_in(report, "tiny"), "/partial")));

        const char *screen = ok(ptctl("report", recording));
        assert_contains(screen, "(partial) tiny");
        assert_contains(screen, "to keep to --overhead");

        /* With tiny() on, these would fill the ring a hundred times. */
        size_t before = count_calls(calls_of(snapshot(session)), NULL, "rare");
        play(target, "batch=60");
        play(target, "batch=1");
        const TrailCalls *calls = calls_of(snapshot(session));
        assert_count(calls, NULL, "rare", before + 2);
        cr_assert_geq(count_calls(calls, "batch", "request"), 61);
        assert_ends_well(target);
    }
}

static int open_area(const Child *target) {
    return open(format("/proc/%d/fd/%d", target->pid, TRAIL_FIRST_DESCRIPTOR), O_RDWR | O_CLOEXEC);
}

static pid_t switcher_of(const Child *target) {
    _cleanup_close_ int fd = open_area(target);
    uint32_t word;

    cr_assert_eq(
        pread(fd, &word, sizeof(word), SWITCHBOARD_OFFSET + offsetof(Switchboard, switcher)),
        sizeof(word));
    return (pid_t)(word & FUTEX_TID_MASK);
}

static void signal_switcher(const Child *target, int number) {
    pid_t pid = switcher_of(target);

    cr_assert_gt(pid, 0);
    kill(pid, number);
}

Test(trail_sites, a_killed_daemon_leaves_them_off) {
    const char *plugin = build_plugin("plugin.so", "--sites", "gcc");
    Child *daemon = daemon_start(NULL), *target = start_patched("gcc");

    play(target, format("churn=%s", plugin));
    attach(target, EVERY_CALL);
    play(target, "await_rounds");
    kill(daemon->pid, SIGKILL);
    child_finish(daemon);
    play(target, "await_rounds");
    play(target, "settle");
    AWAIT(switcher_of(target) == 0);
    cr_assert_eq(count_probes(target), 0);

    daemon_start(NULL);
    assert_records_requests(target, format("%d", target->pid), 1);
    assert_ends_well(target);
}

Test(trail_sites, a_killed_switcher_is_replaced) {
    const char *plugin = build_plugin("plugin.so", "--sites", "gcc");

    daemon_start(NULL);
    Child *target = start_patched("gcc");
    const char *session = attach(target, EVERY_CALL);

    signal_switcher(target, SIGKILL);
    AWAIT(switcher_of(target) == 0);
    assert_records_requests(target, session, 1);
    play(target, format("plugin=%s", plugin));
    AWAIT(switcher_of(target) > 0);

    signal_switcher(target, SIGKILL);
    AWAIT(switcher_of(target) == 0);
    ok(ptctl("stop", session));
    cr_assert_eq(count_probes(target), 0);
    assert_ends_well(target);
}

Test(trail_sites, a_hung_switcher_holds_up_neither_a_stop_nor_an_exit) {
    daemon_start("worker-timeout = 5s");
    Child *target = start_patched("gcc");
    const char *session = attach(target, EVERY_CALL);

    signal_switcher(target, SIGSTOP);
    ok(ptctl("stop", session));
    cr_assert_eq(count_probes(target), 0);

    /* As if it had been stopped while it wrote to the first module. */
    _cleanup_close_ int area = open_area(target);
    attach(target, EVERY_CALL);
    signal_switcher(target, SIGSTOP);
    cr_assert_gt(pwrite(area, &(uint32_t){1}, sizeof(uint32_t),
                        SWITCHBOARD_OFFSET + offsetof(Switchboard, writing)),
                 0);
    assert_ends_well(target);
}

/* The program aborts if a byte of its decoys has changed. */
Test(trail_sites, a_forged_table_changes_no_byte) {
    daemon_start(NULL);
    Child *target = start_patched("gcc");
    const char *session = attach(target, "--engine=trail");

    play(target, "forge=rows");
    AWAIT(strstr(notes_of(snapshot(session)), "their patch sites hold other code"));
    play(target, "forge=hooks");
    AWAIT(strstr(notes_of(snapshot(session)), "a damaged table of patch sites"));
    assert_records_requests(target, session, 1);
    ok(ptctl("stop", session));
    assert_ends_well(target);
}

#define AS_ALICE "setpriv", "--reuid=61001", "--regid=61001", "--clear-groups", "--pdeathsig=KILL"

Test(trail_sites, where_patching_is_forbidden_the_program_is_untouched_and_the_user_is_told) {
    if (geteuid() != 0)
        cr_skip_test("it takes root to be another user");

    /* The build directory may be closed to her. */
    ok(run("cp", product("ptctl"), scratch("")));
    const char *path =
        build_with_pttrail("scenes", "--sites", "gcc", "-static", SOURCE("trail-scenes.c"));
    daemon_start("socket-mode = 0666\nread-memory = no");
    Child *target = target_start(ARGV(AS_ALICE, path, "serve"));
    const char *pid = format("%d", target->pid);

    Result attached = run(AS_ALICE, scratch("ptctl"), "attach", pid, "--engine=trail");
    assert_contains(attached.err, "patch sites are off");
    assert_contains(attached.err, "read-memory = no");
    play(target, "work=1");
    cr_assert_eq(count_probes(target), 0);
    assert_contains(notes_of(snapshot(ok(attached))), "read-memory = no");
    ok(ptctl("stop", pid));

    attached = run(AS_ALICE, scratch("ptctl"), "attach", pid);
    assert_contains(attached.err, "read-memory = no");
    assert_lacks(
        json_object_to_json_string(json_at(manifest_of(snapshot(ok(attached))), "/engines")),
        "trail");
    cr_assert_eq(count_probes(target), 0);
}

Test(trail_sites, a_trigger_and_the_sites_share_a_function) {
    FOR_EACH_COMPILER {
        Stage stage = stage_start_argv(ARGV(patched_by(*compiler)),
                                       ARGV("--engine=trail", "--on-slow=request:1us"));

        play(stage.target, "request=3000");
        assert_count(calls_of(next_recording(&stage)), "request", "tiny", 3000);
        ok(ptctl("stop", "it"));
        assert_ends_well(stage.target);
        kill(stage.daemon->pid, SIGTERM);
        ok(child_finish(stage.daemon));
    }
}
