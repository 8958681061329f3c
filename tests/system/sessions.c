/* What a session follows in its process's life. */
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/io.h"
#include "tests/support/puppet.h"

SUITE(sessions);

static json_object *report_now(const char *session) {
    return report_of(snapshot(session));
}

static char *copy_of(const char *program_name, const char *name) {
    ok(run("cp", program(program_name), scratch(name)));
    return scratch(name);
}

Test(sessions, cover_threads_from_before_and_after_attach) {
    daemon_start(NULL);
    Child *early = puppet_start(), *late = puppet_start();

    puppet_do(early, "start-helper");
    const char *sessions[] = {attach(early), attach(late)};
    puppet_do(late, "start-helper");
    await_threads(sessions[1], 2);

    Child *puppets[] = {early, late};
    for (size_t i = 0; i < 2; i++) {
        puppet_do(puppets[i], "spin");
        puppet_do(puppets[i], "spin-helper");

        json_object *report = report_now(sessions[i]);
        cr_assert_eq(length_at(report, "/threads"), 2);
        cr_assert(json_find(json_at(report, "/threads"), "name", "helper"));
        assert_sampled(report, "spin_in_main");
        assert_sampled(report, "spin_in_helper");
    }
}

Test(sessions, account_for_threads_that_come_and_go) {
    enum { CHURNED = 1000 };
    daemon_start(NULL);
    Child *puppet = puppet_start();
    const char *session = attach(puppet, "--buffer", "64K", "--sideband-buffer", "1M");

    puppet_do(puppet, format("churn %d", CHURNED));
    puppet_do(puppet, "start-helper");
    puppet_do(puppet, "spin");
    await_threads(session, 2);

    /* Each is either in the recording, or counted in a gap. The last may take a moment. */
    for (size_t accounted = 0; accounted != CHURNED + 2;) {
        json_object *manifest = manifest_of(snapshot(session));

        accounted = length_at(manifest, "/threads");
        for (size_t i = 0; i < length_at(manifest, "/gaps"); i++)
            accounted += strtoul(text_at(manifest, format("/gaps/%zu/cause", i)), NULL, 10);
        cr_assert_leq(accounted, CHURNED + 2);
    }
    assert_sampled(report_now(session), "spin_in_main");
    puppet_assert_unharmed(puppet);
}

Test(sessions, follow_dlopen_of_two_libraries_at_one_address) {
    daemon_start(NULL);
    Child *puppet = puppet_start();
    const char *session = attach(puppet);

    puppet_do(puppet, format("dlopen %s", program("libpuppet-first.so")));
    puppet_do(puppet, format("dlopen %s", program("libpuppet-other.so")));

    json_object *report = report_now(session);
    assert_sampled(report, "work_of_first");
    assert_sampled(report, "work_of_other");
}

Test(sessions, tell_a_library_from_the_one_that_it_overwrote) {
    daemon_start(NULL);
    Child *puppet = puppet_start();
    const char *session = attach(puppet);

    puppet_do(puppet, format("dlopen %s", copy_of("libpuppet-first.so", "plugin.so")));
    snapshot(session);
    puppet_do(puppet, format("dlopen %s", copy_of("libpuppet-other.so", "plugin.so")));
    puppet_do(puppet, format("dlopen %s", scratch("plugin.so")));

    json_object *report = report_now(session);
    assert_sampled(report, "work_of_first");
    assert_sampled(report, "work_of_other");
}

Test(sessions, follow_exec_and_keep_what_came_before) {
    daemon_start(NULL);
    Child *puppet = puppet_start();
    const char *session = attach(puppet);

    puppet_do(puppet, format("dlopen %s", program("libpuppet-first.so")));
    puppet_do(puppet, format("exec %s", copy_of("puppet", "successor")));
    puppet_do(puppet, "spin");

    const char *recording = snapshot(session);
    cr_assert_str_eq(text_at(manifest_of(recording), "/process/name"), "successor");
    assert_sampled(report_of(recording), "work_of_first");
    assert_sampled(report_of(recording), "spin_in_main");
}

Test(sessions, follow_exec_by_a_thread_other_than_the_main_one) {
    daemon_start(NULL);
    Child *puppet = puppet_start();
    const char *session = attach(puppet);

    /* The daemon looks at a different moment of each. */
    for (int round = 0; round < 20; round++) {
        puppet_do(puppet, "exec-from-thread");
        puppet_do(puppet, "start-helper");
        await_threads(session, 2);
    }
    puppet_do(puppet, "spin");
    assert_sampled(report_now(session), "spin_in_main");
}

Test(sessions, outlive_the_main_thread) {
    daemon_start(NULL);
    Child *before = puppet_start(), *after = puppet_start();

    attach(after);
    puppet_do(before, "end-main");
    puppet_do(after, "end-main");
    attach(before);

    for (Child **puppet = (Child *[]){before, after, NULL}; *puppet; puppet++) {
        const char *session = format("puppet-%d", (*puppet)->pid);

        puppet_do(*puppet, "start-helper");
        await_threads(session, 2);
        puppet_do(*puppet, "spin-helper");
        assert_sampled(report_now(session), "spin_in_helper");
    }
}

Test(sessions, take_many_snapshots_and_store_each_binary_once) {
    daemon_start(NULL);
    Child *puppet = puppet_start();
    const char *session = attach(puppet, "--buffer", "256K");
    Child *at_once[8];
    ino_t inode = 0;

    puppet_do(puppet, "spin");
    for (size_t i = 0; i < ELEMENTSOF(at_once); i++)
        at_once[i] = child_start(ARGV(product("ptctl"), "snapshot", session));
    for (size_t i = 0; i < ELEMENTSOF(at_once); i++) {
        const char *recording = ok(child_finish(at_once[i]));
        json_object *mapping =
            json_find(json_at(manifest_of(recording), "/mappings"), "path", program("puppet"));
        struct stat status;

        assert_sampled(report_of(recording), "spin_in_main");
        cr_assert_eq(stat(format("%s/%s", recording, text_at(mapping, "/image")), &status), 0);
        inode = inode ?: status.st_ino;
        cr_assert_eq(status.st_ino, inode);
    }
    cr_assert_eq(length_at(parse_json(ok(ptctl("recordings", "--json"))), "/recordings"), 8);
}

Test(sessions, notice_a_crash_and_still_give_a_snapshot) {
    daemon_start(NULL);
    Child *watch = watch_start();
    Child *puppet = target_start(ARGV(copy_of("puppet", "doomed")));

    puppet_do(puppet, "start-helper");
    const char *session = attach(puppet);
    puppet_do(puppet, "spin-helper");
    child_write_line(puppet, "crash");
    cr_assert_eq(child_finish(puppet).status, 128 + SIGSEGV);
    cr_assert_eq(unlink(scratch("doomed")), 0);

    cr_assert_str_eq(text_at(watch_await(watch, "exited"), "/session/name"), session);
    cr_assert_str_eq(text_at(session_named(session), "/state"), "exited");

    const char *recording = snapshot(session);
    cr_assert_gt(int_at(manifest_of(recording), "/process/exitNs"), 0);
    assert_sampled(report_of(recording), "spin_in_helper");
}

Test(sessions, end_with_the_grace_period) {
    daemon_start("grace-period = 50ms\n");
    Child *watch = watch_start();
    Child *puppet = puppet_start();
    const char *session = attach(puppet);

    ok(child_finish(puppet));
    assert_contains(text_at(watch_await(watch, "stopped"), "/message"), "grace period");
    assert_refused(ptctl("snapshot", session), 1, "no session named");
}

Test(sessions, keep_a_binary_that_was_replaced_before_attach) {
    daemon_start(NULL);
    Child *puppet = target_start(ARGV(copy_of("puppet", "service")));

    cr_assert_eq(rename(copy_of("nesting", "upgrade"), scratch("service")), 0);
    const char *session = attach(puppet);
    puppet_do(puppet, "spin");
    assert_sampled(report_now(session), "spin_in_main");
}

Test(sessions, tell_of_lost_mappings_and_recover) {
    exclude_other_daemons();
    Child *daemon = daemon_start(NULL), *puppet = puppet_start();
    const char *session = attach(puppet, "--engine=sample");

    kill(daemon->pid, SIGSTOP);
    cr_assert_eq(waitpid(daemon->pid, NULL, WUNTRACED), daemon->pid);
    puppet_do(puppet, "map 20000");
    puppet_do(puppet, format("exec %s", program("puppet")));
    puppet_do(puppet, "spin");
    kill(daemon->pid, SIGCONT);

    Result result = ptctl("snapshot", session);
    cr_assert(strstr(result.err, "mapped faster") || strstr(result.err, "--sideband-buffer"), "%s",
              result.err);
    assert_sampled(report_of(ok(result)), "spin_in_main");
}

Test(sessions, tell_of_lost_sideband_and_recover) {
    Child *daemon = daemon_start("hooks = no");
    Child *puppet = puppet_start();
    const char *session = attach(puppet, "--sideband-buffer", "4K");
    int status;

    kill(daemon->pid, SIGSTOP);
    cr_assert_eq(waitpid(daemon->pid, &status, WUNTRACED), daemon->pid);
    puppet_do(puppet, "map 500");
    puppet_do(puppet, "start-helper");
    kill(daemon->pid, SIGCONT);

    await_threads(session, 2);
    puppet_do(puppet, "spin-helper");
    Result result = ptctl("snapshot", session);
    assert_contains(result.err, "--sideband-buffer");
    assert_sampled(report_of(ok(result)), "spin_in_helper");
}

static size_t count_descriptors(pid_t pid) {
    _cleanup_(closedirp) DIR *dir = opendir(format("/proc/%d/fd", pid));
    size_t count = 0;

    cr_assert(dir);
    while (dir_next(dir))
        count++;
    return count;
}

Test(sessions, leave_nothing_behind) {
    Child *daemon = daemon_start(NULL);
    size_t idle = count_descriptors(daemon->pid);
    Child *puppet = puppet_start();

    puppet_do(puppet, "start-helper");
    for (int round = 0; round < 5; round++) {
        const char *session = attach(puppet);

        cr_assert_gt(count_descriptors(daemon->pid), idle);
        ok(ptctl("stop", session, "--snapshot"));
    }

    /* A round trip, so that the daemon has seen the earlier clients hang up. */
    while (ok(ptctl("list")) && count_descriptors(daemon->pid) > idle + 1)
        continue;
    assert_lacks(read_text(format("/proc/%d/maps", daemon->pid)), "perf_event");
    puppet_assert_unharmed(puppet);
}

Test(sessions, do_not_harm_their_process_when_the_daemon_is_killed) {
    Child *daemon = daemon_start(NULL);
    Child *puppet = puppet_start();
    const char *recording = snapshot(attach(puppet));

    kill(daemon->pid, SIGKILL);
    child_finish(daemon);
    puppet_assert_unharmed(puppet);

    daemon_start(NULL);
    assert_contains(ok(ptctl("recordings")), recording);
}

Test(sessions, skip_saved_takes_each_dead_process_once) {
    daemon_start(NULL);
    Child *watch = watch_start(), *puppets[] = {puppet_start(), puppet_start()};
    const char *first = attach(puppets[0]), *second = attach(puppets[1]);

    snapshot(first);
    for (size_t i = 0; i < ELEMENTSOF(puppets); i++) {
        ok(child_finish(puppets[i]));
        watch_await(watch, "exited");
        snapshot("--all", "--skip-saved");
    }
    cr_assert_str_empty(snapshot("--all", "--skip-saved"));
    cr_assert_eq(int_at(session_named(first), "/snapshots"), 2);
    cr_assert_eq(int_at(session_named(second), "/snapshots"), 2);
    cr_assert_str_not_empty(snapshot(first));
}
