/* ptctl's control commands, against a real daemon. */
#include <regex.h>
#include <signal.h>

#include "tests/support/puppet.h"

SUITE(commands);

static void assert_matches(const char *text, const char *pattern) {
    regex_t regex;

    cr_assert_eq(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB), 0);
    int mismatch = regexec(&regex, text, 0, NULL, 0);
    regfree(&regex);
    cr_assert_not(mismatch, "'%s' does not match %s", text, pattern);
}

Test(commands, attach_names_the_session_and_its_engine) {
    daemon_start(NULL);
    Child *puppet = puppet_start();
    Result result = ptctl("attach", format("%d", puppet->pid), "--label", "tier=web");
    const char *session = ok(result);
    json_object *listed = session_named(session);

    cr_assert_str_eq(session, format("puppet-%d", puppet->pid));
    assert_contains(result.err, format("using the %s engine", text_at(listed, "/engines/0")));
    cr_assert_eq(int_at(listed, "/pid"), puppet->pid);
    cr_assert_str_eq(text_at(listed, "/labels/tier"), "web");
    assert_matches(
        ok(ptctl("list")),
        format(
            "^NAME +PID.*\n%s +%d +puppet +recording .*tier=web +0 +- +[^ ]+ +[0-9.]+ MiB +[0-9.]+ m?s +0$",
            session, puppet->pid));
}

Test(commands, list_aligns_wide_characters) {
    daemon_start(NULL);
    attach(puppet_start(), "--name", "wide", "--label", "a=\u65e5\u672c\u8a9e\u306e");
    attach(puppet_start(), "--name", "thin", "--label", "a=b");

    const char *table = ok(ptctl("list"));
    assert_contains(table, "LABELS      SUPPRESSED");
    assert_contains(table, "a=\u65e5\u672c\u8a9e\u306e  0");
    assert_contains(table, "a=b         0");
}

Test(commands, attach_takes_several_pids_and_goes_on_past_a_bad_one) {
    daemon_start(NULL);
    Child *first = puppet_start(), *second = puppet_start();
    Result result =
        ptctl("--json", "attach", format("%d 2147483647", first->pid), format("%d", second->pid),
              "--engine", "Sample", "--buffer", "sample=100k");

    cr_assert_eq(result.status, 1);
    assert_contains(result.err, "no process 2147483647");
    assert_contains(result.err, "rounded up to 128 KiB");
    cr_assert_eq(int_at(parse_json(result.out), "/sessions/1/pid"), second->pid);
    cr_assert_eq(int_at(manifest_of(snapshot(format("%d", first->pid))), "/sample/bufferBytes"),
                 128 * KIB);
}

Test(commands, attach_takes_a_thread_for_its_process) {
    daemon_start(NULL);
    Child *puppet = puppet_start();

    puppet_do(puppet, "start-helper");
    const char *tid =
        ok(run("sh", "-c", "ls /proc/$0/task | grep -vx $0", format("%d", puppet->pid)));
    cr_assert_str_eq(ok(ptctl("attach", tid)), format("puppet-%d", puppet->pid));
}

Test(commands, snapshot_prints_a_directory_and_what_it_covers) {
    daemon_start(NULL);
    Child *puppet = puppet_start();

    attach(puppet, "--name", "web", "--label", "tier=front");
    puppet_do(puppet, "spin");
    Result result = ptctl("snapshot", "web", "--reason", "it \"hangs\"\n");
    const char *recording = ok(result);
    json_object *manifest = manifest_of(recording);

    assert_matches(recording,
                   format("^%s/.*/[0-9]{8}T[0-9]{6}\\.[0-9]{3}Z-web$", scratch("store")));
    assert_matches(result.err, "covers the last [0-9.]+ m?s");
    cr_assert_geq(int_at(manifest, "/coveredNs"), 49 * NS_PER_MS);
    cr_assert_str_eq(text_at(manifest, "/reason"), "it \"hangs\"\n");
    cr_assert_str_eq(text_at(manifest, "/labels/tier"), "front");

    json_object *listed = json_at(parse_json(ok(ptctl("recordings", "--json"))), "/recordings/0");
    cr_assert_str_eq(text_at(listed, "/path"), recording);
    cr_assert_str_eq(text_at(listed, "/session"), "web");
    assert_contains(ok(ptctl("recordings")), "it \"hangs\"\\x0a");
}

Test(commands, sessions_are_picked_by_pid_label_or_all) {
    daemon_start(NULL);
    Child *puppets[] = {puppet_start(), puppet_start(), puppet_start()};

    attach(puppets[0], "--name", "a", "--label", "tier=web");
    attach(puppets[1], "--name", "b", "--label", "tier=web", "--label", "zone=1");
    attach(puppets[2], "--name", "c");

    assert_matches(snapshot(format("%d", puppets[2]->pid)), "^[^\n]*-c$");
    assert_matches(snapshot("--label", "tier=web", "--label", "zone=1"), "^[^\n]*-b$");
    cr_assert_eq(length_at(parse_json(snapshot("--label", "tier=web", "--json")), "/recordings"),
                 2);
    cr_assert_eq(length_at(parse_json(snapshot("--all", "--json")), "/recordings"), 3);
    cr_assert_eq(length_at(parse_json(ok(ptctl("stop", "--all", "--json"))), "/sessions"), 3);
    cr_assert_str_empty(ok(ptctl("list")));
}

Test(commands, stop_prints_all_of_the_sessions_recordings) {
    daemon_start(NULL);
    Child *puppet = puppet_start();
    const char *session = attach(puppet), *first = snapshot(session);

    assert_matches(ok(ptctl("stop", session, "--snapshot")), format("^%s\n/[^\n]*$", first));
    cr_assert_null(session_named(session));
    cr_assert_str_empty(ok(ptctl("stop", attach(puppet))));
    puppet_assert_unharmed(puppet);
}

Test(commands, run_records_a_command_and_passes_on_its_exit_code) {
    daemon_start(NULL);
    Result result = ptctl("run", "--engine", "sample", program("puppet"), "7");

    cr_assert_eq(result.status, 7);
    result.status = 0;
    const char *recording = ok(result);
    cr_assert_str_eq(text_at(manifest_of(recording), "/reason"), "exit code 7");
    assert_sampled(report_of(recording), "spin_in_main");
    assert_lacks(read_text(format("%s/manifest.json", recording)), "ptctl");
    cr_assert_str_empty(ok(ptctl("list")));
}

Test(commands, run_records_the_shortest_command_and_a_killed_one) {
    daemon_start(NULL);
    json_object *manifest = manifest_of(ok(ptctl("run", "--", "true")));
    cr_assert_str_eq(text_at(manifest, "/process/name"), "true");
    assert_contains(text_at(manifest, "/mappings/0/image"), "images/true-");

    Result killed = ptctl("run", "--json", "--", "sh", "-c", "kill -KILL $$");
    cr_assert_eq(killed.status, 128 + SIGKILL);
    assert_contains(text_at(parse_json(killed.out), "/recordings/0/reason"), "signal 9");
}

Test(commands, run_passes_termination_on_and_still_snapshots) {
    daemon_start(NULL);
    Child *running = target_start(ARGV(product("ptctl"), "run", program("puppet")));

    kill(running->pid, SIGTERM);
    assert_contains(text_at(manifest_of(child_read_line(running)), "/reason"), "signal 15");
    cr_assert_eq(child_finish(running).status, 128 + SIGTERM);
}

Test(commands, run_starts_nothing_that_it_cannot_record) {
    daemon_start(NULL);
    assert_refused(ptctl("run", "no-such-command"), 127, "cannot run no-such-command");
    assert_refused(ptctl("run", "--name", "1", "touch", scratch("ran")), 1,
                   "cannot name a session");
    cr_assert_neq(access(scratch("ran"), F_OK), 0);

    write_text(scratch("plain"), "");
    cr_assert_eq(ptctl("run", scratch("plain")).status, 126);
    cr_assert_str_empty(ok(ptctl("list")));
    cr_assert_str_empty(ok(ptctl("recordings")));
}

Test(commands, watch_prints_each_recording_until_the_daemon_stops) {
    Child *daemon = daemon_start(NULL);
    Child *watch = child_start(ARGV("sh", "-c", "exec \"$0\" watch 2>&1", product("ptctl")));

    assert_contains(child_read_line(watch), "watching");
    const char *session = attach(puppet_start());
    assert_contains(child_read_line(watch), session);
    for (int i = 0; i < 2; i++) {
        const char *recording = snapshot(session), *line = child_read_line(watch);

        cr_assert_str_eq(line, recording);
    }

    kill(daemon->pid, SIGTERM);
    Result result = child_finish(watch);
    cr_assert_eq(result.status, 1);
    assert_contains(result.out, "has stopped");
}

Test(commands, doctor_tells_what_works_and_what_to_do) {
    Result without = ptctl("doctor", "--socket", scratch("absent"));
    cr_assert_eq(without.status, 1);
    assert_contains(without.out, "systemctl enable --now pttraced.socket");

    daemon_start(NULL);
    json_object *checks = json_at(parse_json(ok(ptctl("doctor", "--json"))), "/checks");
    cr_assert(json_object_get_boolean(json_at(json_find(checks, "name", "sample"), "/ok")));
    cr_assert_eq(json_object_get_boolean(json_at(json_find(checks, "name", "pt"), "/ok")),
                 access("/sys/bus/event_source/devices/intel_pt", F_OK) == 0);
    assert_contains(ok(ptctl("doctor")), scratch("store"));
}

Test(commands, the_self_test_passes_in_a_stripped_ptctl_and_leaves_nothing) {
    daemon_start(NULL);
    ok(run("strip", "-o", scratch("ptctl"), product("ptctl")));
    setenv("LD_LIBRARY_PATH", build_path("client/runtime"), 1);

    Result result = run(scratch("ptctl"), "doctor", "--self-test", "--json");
    cr_assert_eq(result.status, 0, "%s%s", result.out, result.err);
    json_object *checks = json_at(parse_json(result.out), "/checks");
    cr_assert_str_eq(text_at(json_find(checks, "name", "trail calls"), "/result"), "passed");
    cr_assert_str_eq(text_at(json_find(checks, "name", "sample calls"), "/result"), "passed");
    cr_assert_str_eq(text_at(json_find(checks, "name", "pt calls"), "/result"),
                     access("/sys/bus/event_source/devices/intel_pt", F_OK) == 0 ? "passed"
                                                                                 : "unchecked");
    cr_assert_eq(length_at(parse_json(ok(ptctl("recordings", "--json"))), "/recordings"), 0);
    cr_assert_eq(length_at(parse_json(ok(ptctl("list", "--json"))), "/sessions"), 0);
}

Test(commands, the_self_test_fails_if_an_engine_cannot_record) {
    daemon_start("max-ring-memory = 4K");

    Result result = ptctl("doctor", "--self-test");
    cr_assert_eq(result.status, 1, "%s", result.out);
    assert_contains(result.out, "max-ring-memory");
    assert_contains(result.out, "Verdict: FAILED");
}

Test(commands, a_hostile_process_name_stays_text) {
    daemon_start(NULL);
    Child *puppet = puppet_start();

    puppet_do(puppet, "name ../) R\033[2J\xff");
    const char *session = attach(puppet);
    assert_matches(session, "^[A-Za-z0-9_][A-Za-z0-9_.]*-[0-9]+$");
    cr_assert_str_eq(text_at(session_named(session), "/process"), "../) R\033[2J\ufffd");
    assert_lacks(ok(ptctl("list")), "\033");
    assert_lacks(ok(ptctl("report", snapshot(session))), "\033");
}
