/* Sessions that follow systemd's units, sessions.d, and the command after a recording. */
#include <glob.h>
#include <netinet/in.h>
#include <signal.h>

#include "common/io.h"
#include "tests/guest/support/unit.h"

GUEST_SUITE(units);

#define DROP_INS "/etc/pttrace/sessions.d"

static bool logged(const char *text) {
    return strstr(run("journalctl", "--all", "--unit", "pttraced").out, text);
}

static void remove_drop_ins(_unused_ void *unused) {
    run("rm", "-r", "/etc/pttrace");
    run("systemctl", "stop", "pttraced"); /* It may have read a pttraced.conf there. */
}

static void write_drop_in(const char *name, const char *text) {
    if (access(DROP_INS, F_OK) < 0) {
        ok(run("mkdir", "-p", DROP_INS));
        at_teardown(remove_drop_ins, DROP_INS);
    }
    write_text(format(DROP_INS "/%s.conf", name), text);
}

static void reload(void) {
    systemctl("reload-or-restart", "pttraced");
}

Test(units, new_workers_and_restarts_are_followed_with_their_triggers) {
    pid_t first = start_service("web", "User=alice");

    cr_assert_str_eq(ok(ptctl_as(ALICE, "attach", "--unit", "web", "--name", "front", "--engine",
                                 "sample", "--on-call", "handle_request")),
                     "front");
    cr_assert_str_eq(text_at(session_of(first), "/name"), format("front-%d", first));
    assert_contains(ok(ptctl_as(ALICE, "list")), "web.service");
    assert_refused(ptctl_as(ALICE, "attach", "--unit", "web.service"), 1, "already being recorded");
    assert_refused(ptctl_as(BOB, "stop", "--unit", "web"), 1, "no session records the unit web");

    assert_trigger_fires(add_worker(first));
    cr_assert_eq(
        length_at(parse_json(ok(ptctl_as(ALICE, "snapshot", "front", "--json"))), "/recordings"),
        2);
    ok(ptctl_as(ALICE, "arm", "--unit", "web", "--on-slow", "handle_request:1min"));

    pid_t second = restart("web");
    assert_trigger_fires(second);
    cr_assert_str_eq(text_at(manifest_of(text_at(recording_of(second), "/path")), "/unit"),
                     "web.service");

    ok(ptctl_as(ALICE, "stop", "--unit", "web"));
    cr_assert_eq(json_object_array_length(sessions()), 0);
    assert_refused(ptctl_as(ALICE, "stop", "--unit", "web"), 1, "no session records the unit web");
}

Test(units, an_armed_trigger_reaches_later_processes_and_outlives_the_daemon) {
    pid_t pid = start_service("armed", "User=alice");

    ok(ptctl_as(ALICE, "attach", "--unit", "armed", "--engine", "sample"));
    ok(ptctl_as(ALICE, "arm", "--unit", "armed", "--on-call", "handle_request", "--for", "1h"));
    assert_trigger_lasts("armed", pid);
}

Test(units, a_watch_comes_back_after_a_restart_until_it_is_stopped) {
    pid_t parent = start_service("lasting", "User=alice");

    ok(ptctl_as(ALICE, "attach", "--unit", "lasting", "--engine", "sample"));
    systemctl("restart", "pttraced");
    AWAIT(session_of(parent));
    cr_assert_str_eq(text_at(manifest_of(snapshot_as(ALICE, "lasting")), "/gaps/0/kind"),
                     "restart");
    add_worker(parent);

    ok(ptctl_as(ALICE, "stop", "lasting"));
    systemctl("restart", "pttraced");
    assert_refused(ptctl_as(ALICE, "stop", "--unit", "lasting"), 1, "no session records the unit");
}

Test(units, what_cannot_be_recorded_is_refused_or_skipped) {
    pid_t pid = start_service("mixed", "User=alice\nDelegate=yes");
    const char *below = "/sys/fs/cgroup/system.slice/mixed.service/below";
    Child *roots = child_start(ARGV("cat"));

    ok(run("mkdir", below));
    write_text(format("%s/cgroup.procs", below), format("%d", roots->pid));

    assert_refused(ptctl_as(ALICE, "attach", "--unit", "absent"), 1,
                   "absent.service has no processes");
    assert_refused(ptctl_as(BOB, "attach", "--unit", "mixed"), 1, "belongs to another user");
    assert_refused(ptctl_as(ALICE, "attach", "--unit", "mixed", "--engine", "sample", "--on-call",
                            "handle_requets"),
                   1, "handle_request");
    cr_assert_eq(json_object_array_length(sessions()), 0);

    Result alices = ptctl_as(ALICE, "attach", "--unit", "mixed", "--engine", "sample");
    cr_assert_str_eq(ok(alices), "mixed");
    assert_contains(alices.err, format("process %d is skipped", roots->pid));
    cr_assert(session_of(pid) && !session_of(roots->pid));
    ok(ptctl_as(ALICE, "stop", "mixed"));

    /* One process with the function is enough. */
    ok(ptctl("attach", "--unit", "mixed", "--engine", "sample", "--on-call", "handle_request"));
    AWAIT(session_of(roots->pid));
}

Test(units, a_session_attached_by_pid_is_found_by_its_unit) {
    pid_t pid = start_service("single", "");

    ok(ptctl("attach", format("%d", pid), "--engine", "sample"));
    systemctl("stop", "single");
    cr_assert_eq(int_at(manifest_of(snapshot("--unit", "single")), "/process/pid"), pid);
}

/* This starts no program, since new code anywhere on the host wakes the daemon. */
static long switches_of(const char *pid) {
    _cleanup_(globfree) glob_t statuses = {0};
    long switches = 0;

    cr_assert_eq(glob(format("/proc/%s/task/*/status", pid), 0, NULL, &statuses), 0);
    for (size_t i = 0; i < statuses.gl_pathc; i++) {
        const char *line = strstr(read_text(statuses.gl_pathv[i]), "\nvoluntary_ctxt_switches:");

        cr_assert_not_null(line);
        switches += strtol(strchr(line, ':') + 1, NULL, 10);
    }
    return switches;
}

static bool daemon_sleeps_for_a_second(void) {
    const char *pid = unit_property("pttraced", "MainPID");
    long before = switches_of(pid);

    sleep(1);
    return switches_of(pid) == before;
}

Test(units, exited_workers_do_not_pile_up_and_an_idle_unit_wakes_nobody) {
    pid_t pid = start_service("churn", ""), first = 0, last = 0;

    ok(ptctl("attach", "--unit", "churn", "--engine", "sample", "--buffer", "64K"));
    for (int i = 0; i < 11; i++) {
        last = add_worker(pid);
        first = first ?: last;
        cr_assert_eq(kill(last, SIGKILL), 0);
    }
    AWAIT(!session_of(first));
    cr_assert(session_of(last) && session_of(pid));
    AWAIT(daemon_sleeps_for_a_second());
}

Test(units, a_configured_session_survives_a_restart_and_a_crash_leaves_a_recording) {
    define_service("shop@eu", "User=alice\nExecStartPre=true");
    write_drop_in("shop", "unit = shop@eu\nuser = alice\nengine = sample\nlabel = team=shop\n");
    systemctl("restart", "pttraced");

    pid_t first = restart("shop@eu");
    AWAIT(session_of(first));
    pid_t second = restart("shop@eu");
    AWAIT(session_of(second));

    cr_assert_eq(kill(second, SIGSEGV), 0);
    AWAIT(recording_of(second));

    json_object *recording = recording_of(second);
    cr_assert_str_eq(text_at(recording, "/reason"), "shop@eu.service failed");
    cr_assert_str_eq(text_at(recording, "/labels/team"), "shop");
    assert_contains(ok(ptctl_as(ALICE, "report", text_at(recording, "/path"))), "sigwait");
}

/* systemd 254 runs OnFailure= at each restart, as failing twice does here. */
Test(units, a_second_failure_saves_only_the_new_process) {
    pid_t first = start_service("flaky", "");

    ok(ptctl("attach", "--unit", "flaky", "--engine", "sample"));
    cr_assert_eq(kill(first, SIGSEGV), 0);
    AWAIT(recording_of(first));
    AWAIT(
        streq(unit_property("pttrace-snapshot@flaky.service.service", "ActiveState"), "inactive"));

    pid_t second = restart("flaky");
    AWAIT(session_of(second));
    cr_assert_eq(kill(second, SIGSEGV), 0);
    AWAIT(recording_of(second));
    systemctl("start", "pttrace-snapshot@flaky.service.service");
    cr_assert_eq(int_at(session_of(first), "/snapshots"), 1);
    cr_assert_eq(int_at(session_of(second), "/snapshots"), 1);
}

Test(units, a_store_that_is_removed_under_the_service_fails_the_doctor_until_a_restart) {
    start_service("stored", "");
    ok(ptctl("attach", "--unit", "stored", "--engine", "sample"));
    snapshot("stored");
    remove_from_store("/var/lib/pttrace");

    Result refused = ptctl("snapshot", "stored"), doctor = ptctl("doctor");
    systemctl("restart", "pttraced");
    assert_refused(refused, 1, "restart pttraced");
    cr_assert_eq(doctor.status, 1);
    ok(ptctl("doctor"));
}

Test(units, reload_changes_only_what_has_changed) {
    pid_t same = start_service("same", ""), broken = start_service("broken", "");
    pid_t changed = start_service("changed", ""), removed = start_service("removed", "");
    pid_t added = start_service("added", "");

    for (const char *const *name = ARGV("same", "broken", "changed", "removed"); *name; name++)
        write_drop_in(*name, format("unit = %s\nengine = sample\n", *name));
    reload();
    AWAIT(json_object_array_length(sessions()) == 4);
    ok(ptctl("snapshot", "--all"));

    write_drop_in("same",
                  "# Only the spelling differs.\r\nUnit = same.service\r\nengine=sample\r\n");
    write_drop_in("broken", "unit = broken\nengine = smaple\n");
    write_drop_in("changed", "unit = changed\nengine = sample\nlabel = new=yes\n");
    write_drop_in("added", "unit = added\nengine = sample\n");
    unlink(DROP_INS "/removed.conf");
    reload();
    AWAIT(session_of(added) && session_of(changed));
    AWAIT(logged(DROP_INS "/broken.conf:2: engine: unknown engine 'smaple'"));

    cr_assert_eq(int_at(session_of(same), "/snapshots"), 1);
    cr_assert_eq(int_at(session_of(broken), "/snapshots"), 1);
    cr_assert_str_eq(text_at(session_of(changed), "/labels/new"), "yes");
    cr_assert_null(session_of(removed));
}

static int listen_on_loopback(int *ret_port) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    cr_assert_eq(bind(fd, (struct sockaddr *)&address, size), 0);
    cr_assert_eq(listen(fd, 1), 0);
    cr_assert_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    *ret_port = ntohs(address.sin_port);
    return fd;
}

static pid_t start_with_command(const char *name, const char *lines) {
    pid_t pid = start_service(name, "User=alice");

    write_drop_in(name, format("unit = %s\nuser = alice\nengine = sample\n%s\n", name, lines));
    reload();
    AWAIT(session_of(pid));
    return pid;
}

Test(units, the_command_has_its_owners_identity_home_and_network) {
    int port;
    _cleanup_close_ int server = listen_on_loopback(&port);

    write_text("/home/alice/remote", format("127.0.0.1 %d", port));
    write_text("/home/alice/upload",
               "echo $(id -un) $PTTRACE_UNIT $PTTRACE_REASON \"$1\" $(ls \"$2/manifest.json\") |"
               " nc $(cat ~/remote)\n");
    start_with_command("uploaded", "after-recording = /bin/sh /home/alice/upload '$HOME %n'");

    const char *recording = snapshot("uploaded", "--reason", "50% of $USER");
    _cleanup_fclose_ FILE *upload = fdopen(accept(server, NULL, NULL), "r");
    char line[KIB];

    cr_assert(upload && fgets(line, sizeof(line), upload));
    cr_assert_str_eq(
        line,
        format("alice uploaded.service 50%% of $USER $HOME %%n %s/manifest.json\n", recording));
}

Test(units, a_command_that_fails_or_hangs_is_logged) {
    start_with_command("failing", "after-recording = /bin/sh -c 'exit 7'");
    start_with_command("hanging",
                       "after-recording = /bin/sh -c 'sleep 99'\nafter-recording-timeout = 1s");

    const char *failed = snapshot("failing"), *hung = snapshot("hanging");
    AWAIT(logged(format("%s: it exited with 7", failed)));
    AWAIT(logged(format("%s: it was killed after 1", hung)));
    AWAIT(!strstr(systemctl("list-units", "--all"), "pttrace-after"));
}

Test(units, a_drop_in_keeps_replaces_or_switches_off_the_daemons_command) {
    write_drop_in("off", "unit = off\nengine = sample\nafter-recording =\n");
    write_drop_in("own", "unit = own\nengine = sample\nafter-recording = /bin/sh -c 'exit 4'\n");
    write_drop_in("usual", "unit = usual\nengine = sample\n");
    write_text("/etc/pttrace/pttraced.conf", "after-recording = /bin/sh -c 'exit 5'\n");
    for (const char *const *name = ARGV("off", "own", "usual"); *name; name++)
        start_service(*name, "");
    systemctl("restart", "pttraced");
    AWAIT(json_object_array_length(sessions()) == 3);

    const char *off = snapshot("off"), *own = snapshot("own"), *usual = snapshot("usual");
    AWAIT(logged(format("%s: it exited with 4", own)));
    AWAIT(logged(format("%s: it exited with 5", usual)));
    cr_assert_not(logged(format("after-recording failed for %s", off)));
}
