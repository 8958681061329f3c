/* Each limit refuses by name, and gives back what is no longer held. */
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

#include "common/io.h"
#include "tests/support/puppet.h"
#include "tests/system/peer.h"
#include "tests/system/stored.h"
#include "tests/system/trap.h"

SUITE(limits);

#define try_attach(child, ...) ptctl("attach", format("%d", (child)->pid), ##__VA_ARGS__)

static void assert_room_for_one_session(const char *setting) {
    Child *daemon = daemon_start(setting), *first = puppet_start(), *second = puppet_start();

    for (int round = 0; round < 3; round++) {
        const char *session = attach(first, "--engine=sample", "--memory=1M");

        assert_refused(try_attach(second, "--engine=sample", "--memory=1M"), 1, setting);
        assert_whole(snapshot(session));
        ok(ptctl("stop", session));
        ok(ptctl("stop", attach(second, "--engine=sample", "--memory=1M")));
    }
    kill(daemon->pid, SIGTERM);
    ok(child_finish(daemon));
}

Test(limits, on_sessions) {
    assert_room_for_one_session("max-sessions = 1");
    assert_room_for_one_session("max-sessions-per-user = 1");
}

Test(limits, on_threads) {
    assert_room_for_one_session("max-threads = 1");
    assert_room_for_one_session("max-threads-per-user = 1");
}

Test(limits, on_ring_memory) {
    assert_room_for_one_session("max-ring-memory-per-user = 2 MiB");
}

static Child *start_with_threads(int count) {
    Child *puppet = puppet_start();

    while (--count > 0)
        puppet_do(puppet, "start-helper");
    return puppet;
}

static const char *notes_of(json_object *manifest) {
    return json_to_line(json_at(manifest, "/notes"));
}

Test(limits, too_many_threads_are_recorded_in_part) {
    daemon_start("max-threads-per-user = 3");
    Child *puppet = start_with_threads(5);
    Result attached = try_attach(puppet, "--engine=sample");
    const char *session = ok(attached);

    assert_contains(attached.err, "2 threads are not recorded");
    assert_contains(attached.err, "max-threads-per-user = 3");

    puppet_do(puppet, "start-helper");
    AWAIT(strstr(notes_of(manifest_of(snapshot(session))), "3 threads are not recorded"));
    cr_assert_eq(length_at(manifest_of(snapshot(session)), "/threads"), 3);
    puppet_assert_unharmed(puppet);
}

Test(limits, without_hooks_many_threads_get_smaller_rings) {
    daemon_start("hooks = no\nmax-ring-memory-per-user = 4M");
    json_object *manifest = manifest_of(snapshot(attach(start_with_threads(8), "--engine=sample")));

    cr_assert_eq(length_at(manifest, "/threads"), 8);
}

Test(limits, threads_that_come_after_attach_share_the_rings_and_leave_room) {
    enum { THREADS = 300 };
    daemon_start("hooks = no\nmax-ring-memory-per-user = 256M");
    Child *puppet = puppet_start();
    const char *session = attach(puppet, "--engine=sample");

    for (int i = 1; i < THREADS; i++)
        puppet_do(puppet, "start-helper");
    await_threads(session, THREADS);
    assert_lacks(notes_of(manifest_of(snapshot(session))), "not recorded");

    Result next = try_attach(puppet_start(), "--engine=sample");
    assert_lacks(next.err, "to stay within");
    assert_whole(snapshot(ok(next)));
}

Test(limits, a_process_with_many_threads_leaves_descriptors_for_others) {
    Child *daemon = daemon_start("hooks = no"), *many = puppet_start();
    const char *before = attach(puppet_start(), "--engine=sample", "--buffer=64K");
    const char *session = attach(many, "--engine=sample", "--buffer=64K");

    cr_assert_eq(prlimit(daemon->pid, RLIMIT_NOFILE, &(struct rlimit){256, 256}, NULL), 0);
    for (int i = 0; i < 100; i++)
        puppet_do(many, "start-helper");
    AWAIT(strstr(notes_of(manifest_of(snapshot(session))), "keeps its last descriptors"));
    assert_whole(snapshot(before));

    const char *after = snapshot(attach(puppet_start(), "--engine=sample", "--buffer=64K"));
    cr_assert_str_eq(notes_of(manifest_of(after)), "[]");
}

static void remove_file(void *path) {
    unlink(path);
}

Test(limits, a_perf_map_counts_as_snapshot_memory) {
    daemon_start("max-snapshot-memory-per-user = 2M");
    Child *puppet = puppet_start();
    const char *session = attach(puppet, "--engine=sample", "--buffer=256K");

    ok(run("truncate", "--size=4M",
           at_teardown(remove_file, format("/tmp/perf-%d.map", puppet->pid))));
    assert_contains(notes_of(manifest_of(snapshot(session))),
                    ".map is not in the recording: your limit is reached (max-snapshot-memory");
}

/* With two sessions, an inspection of the one could take the worker that the other needs. */
Test(limits, on_workers) {
    const char *setting = "max-workers-per-user = 1";
    Child *daemon = daemon_start(setting), *other = puppet_start();
    const char *session = attach(puppet_start(), "--engine=sample", "--buffer=256K");
    pid_t worker;

    Child *held = trap_ptctl(daemon, 1, &worker, "snapshot", session);
    assert_refused(try_attach(other, "--engine=sample", "--buffer=256K"), 1, setting);
    trap_release(worker);
    assert_whole(ok(child_finish(held)));
    ok(ptctl("stop", session));
    assert_whole(snapshot(attach(other, "--engine=sample", "--buffer=256K")));
}

Test(limits, on_snapshot_memory) {
    daemon_start("max-snapshot-memory-per-user = 4 KiB");
    Child *puppet = puppet_start();
    const char *session = attach(puppet, "--engine=sample", "--frequency=1999");
    Result result;

    assert_whole(snapshot(session));
    do
        puppet_do(puppet, "spin");
    while ((result = ptctl("snapshot", session)).status == 0);
    assert_refused(result, 1, "max-snapshot-memory-per-user = 4 KiB");
    assert_whole(snapshot(attach(puppet_start(), "--engine=sample")));
}

/* A user's jobs run four at a time. */
Test(limits, a_burst_of_snapshots_needs_no_more_workers_than_run_at_once) {
    enum { SESSIONS = 24 };

    daemon_start("max-workers-per-user = 4\nbuffer = 64K");
    for (int i = 0; i < SESSIONS; i++)
        attach(puppet_start(), "--engine=sample");
    snapshot("--all");
    cr_assert_eq(stored_count("*"), SESSIONS);
}

Test(limits, on_connections) {
    daemon_start("max-connections-per-user = 2");
    Peer *first = dial(), *second = dial();

    ask(first, CALL("List", ""));
    ask(second, CALL("List", ""));
    assert_refused(ptctl("list"), 1, "max-connections-per-user = 2");
    cr_assert_eq(length_at(ask(first, CALL("List", "")), "/parameters/sessions"), 0);
    hang_up(second);
    AWAIT(ptctl("list").status == 0);
}

Test(limits, a_watcher_that_never_reads_is_cut_off) {
    daemon_start("max-queued-replies-per-user = 128K");
    Child *puppet = puppet_start();
    Peer *watcher = dial(), *client = dial();
    const char *call = format(CALL("Snapshot", WITH("\"all\":true,\"reason\":\"%16000s\"")), "x");

    attach(puppet, "--engine=sample", "--buffer=64K");
    ask(watcher, CALL("Watch", MORE));
    for (int i = 0; poll(&(struct pollfd){watcher->fd}, 1, 0) == 0; i++) {
        cr_assert_lt(i, 100, "the watcher is still connected");
        cr_assert_eq(length_at(ask(client, call), "/parameters/recordings"), 1);
    }
}

Test(limits, a_reply_that_is_too_large_is_refused) {
    daemon_start("max-queued-replies-per-user = 4 KiB");
    const char *session = attach(puppet_start(), "--engine=sample");

    for (int i = 0; i < 3; i++)
        snapshot(session, "--reason", format("%1500s", "x"));
    assert_refused(ptctl("recordings"), 1, "max-queued-replies-per-user = 4 KiB");
    assert_whole(snapshot(session));
}

static void assert_hung_up_on(Peer *peer, const char *setting) {
    assert_contains(text_at(hear(peer), "/parameters/message"), setting);
    cr_assert_null(try_to_hear(peer));
}

Test(limits, on_the_size_and_depth_of_a_message) {
    daemon_start("max-message-size = 1K\nmax-message-depth = 4");
    Peer *large = dial(), *deep = dial();

    json_at(ask(large, format("%1024s", CALL("List", ""))), "/parameters/sessions");
    say(large, format("%1025s", CALL("List", "")));
    assert_hung_up_on(large, "max-message-size");

    json_at(ask(deep, CALL("List", ",\"x\":[[1]]")), "/parameters/sessions");
    say(deep, CALL("List", ",\"x\":[[[[1]]]]"));
    assert_hung_up_on(deep, "max-message-depth");
}

Test(limits, a_client_may_idle_between_calls_but_not_within_one) {
    daemon_start("request-timeout = 50ms");
    Peer *idle = dial(), *stalled = dial();

    ask(idle, CALL("List", ""));
    cr_assert_geq(write_all(stalled->fd, "{", 1), 0);
    assert_hung_up_on(stalled, "request-timeout");
    json_at(ask(idle, CALL("List", "")), "/parameters/sessions");
}
