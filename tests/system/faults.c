/*
 * Each fault fails at most the one request, says why, and leaves the session usable. Those of
 * clients are in protocol.c and limits.c, lost sideband in sessions.c, and disks in the guest.
 */
#include <signal.h>
#include <sys/resource.h>

#include "tests/support/puppet.h"
#include "tests/system/peer.h"
#include "tests/system/stored.h"
#include "tests/system/trap.h"

SUITE(faults);

#define SMALL "--engine=sample", "--buffer=256K"

/* Workers that are in good health must meet it too, also on a busy machine. */
#define SHORT_TIMEOUT "worker-timeout = 3s\n"
#define TIMED_OUT "no answer within 3 s (worker-timeout)"

typedef struct Scene {
    Child *daemon;
    Child *puppet;
} Scene;

/* With a session "it", and once the daemon has nothing left to do for that. */
static Scene scene_start(const char *configuration) {
    Scene scene = {.daemon = daemon_start(configuration)};

    scene.puppet = puppet_start();
    attach(scene.puppet, "--name=it", SMALL);
    snapshot("it");
    return scene;
}

static void assert_usable(const Scene *scene) {
    puppet_do(scene->puppet, "spin");
    assert_sampled(report_of(snapshot("it")), "spin_in_main");
    cr_assert_eq(stored_count(".draft-*"), 0);
    puppet_assert_unharmed(scene->puppet);
}

/* Returns the one before. */
static rlim_t set_limit(const Child *daemon, int resource, rlim_t limit) {
    struct rlimit before;

    cr_assert_eq(prlimit(daemon->pid, resource, NULL, &before), 0);
    cr_assert_eq(prlimit(daemon->pid, resource, &(struct rlimit){limit, before.rlim_max}, NULL), 0);
    return before.rlim_cur;
}

Test(faults, a_write_that_fails) {
    Scene scene = scene_start(NULL);
    rlim_t usual = set_limit(scene.daemon, RLIMIT_FSIZE, 100);

    assert_refused(ptctl("snapshot", "it"), 1, "File too large");
    cr_assert_eq(stored_count("*"), 1);

    Result attached = ptctl("attach", format("%d", puppet_start()->pid), SMALL);
    assert_contains(attached.err, "will not outlast the daemon");
    set_limit(scene.daemon, RLIMIT_FSIZE, usual);
    assert_whole(snapshot(ok(attached)));
    assert_usable(&scene);
}

Test(faults, a_worker_that_crashes_at_any_step) {
    Scene scene = scene_start(NULL);
    pid_t worker;

    for (unsigned answer = 1;; answer++) {
        Child *client = trap_ptctl(scene.daemon, answer, &worker, "snapshot", "it");

        if (!worker) {
            cr_assert_gt(answer, 3);
            cr_assert_eq(length_at(manifest_of(ok(child_finish(client))), "/notes"), 0);
            break;
        }
        kill(worker, SIGKILL);
        trap_await_death(worker);

        Result result = child_finish(client);
        assert_contains(result.err, "a worker process died");
        if (result.status == 0)
            assert_whole(ok(result));
    }
    assert_usable(&scene);
}

Test(faults, a_worker_that_hangs) {
    Scene scene = scene_start(SHORT_TIMEOUT "max-workers-per-user = 1");
    pid_t worker;

    Child *client = trap_ptctl(scene.daemon, 2, &worker, "snapshot", "it");
    cr_assert_not_null(session_named("it"));
    assert_refused(child_finish(client), 1, TIMED_OUT);
    trap_await_death(worker);
    assert_usable(&scene);
}

/* Each answer comes within the timeout, as the bytes of a file that trickles would. */
Test(faults, a_worker_that_dawdles) {
    Scene scene = scene_start(SHORT_TIMEOUT);
    pid_t worker;

    Child *client = trap_ptctl(scene.daemon, 2, &worker, "snapshot", "it");
    do
        usleep(1800000);
    while (trap_next_answer(worker));
    assert_contains(child_finish(client).err, TIMED_OUT);
    assert_usable(&scene);
}

Test(faults, a_worker_outlives_its_spawner) {
    Scene scene = scene_start(NULL);
    pid_t worker, spawner = spawner_of(scene.daemon);

    Child *client = trap_ptctl(scene.daemon, 2, &worker, "snapshot", "it");
    kill(spawner, SIGKILL);
    AWAIT(kill(spawner, 0) < 0);
    trap_release(worker);
    assert_whole(ok(child_finish(client)));
    assert_usable(&scene);
}

static void assert_spawner_is_replaced(int signal_number, const char *configuration) {
    Scene scene = scene_start(configuration);
    pid_t spawner = spawner_of(scene.daemon);

    cr_assert_gt(spawner, 0);
    kill(spawner, signal_number);
    assert_usable(&scene);
    AWAIT(spawner_of(scene.daemon) != spawner && kill(spawner, 0) < 0);
}

Test(faults, a_spawner_that_crashes) {
    assert_spawner_is_replaced(SIGKILL, NULL);
}

Test(faults, a_spawner_that_hangs) {
    assert_spawner_is_replaced(SIGSTOP, SHORT_TIMEOUT);
}

Test(faults, a_client_that_dies_in_the_middle_of_a_snapshot) {
    Scene scene = scene_start(NULL);
    pid_t worker;

    Child *client = trap_ptctl(scene.daemon, 2, &worker, "snapshot", "it");
    kill(client->pid, SIGKILL);
    child_finish(client);
    trap_release(worker);
    assert_usable(&scene);
    cr_assert_eq(stored_count("*"), 3);
}

Test(faults, two_snapshots_at_once_and_a_stop) {
    Scene scene = scene_start(NULL);
    Peer *second = dial(), *stopper = dial();
    pid_t worker;

    ask(second, CALL("List", ""));
    Child *first = trap_ptctl(scene.daemon, 2, &worker, "snapshot", "it", "--reason=first");
    say(second, CALL("Snapshot", WITH("\"all\":true,\"reason\":\"second\"")));
    cr_assert_not_null(session_named("it"));
    say(stopper, CALL("Stop", WITH("\"all\":true")));
    AWAIT(!session_named("it"));
    trap_release(worker);

    const char *paths[] = {ok(child_finish(first)),
                           text_at(hear(second), "/parameters/recordings/0/path")};
    for (size_t i = 0; i < ELEMENTSOF(paths); i++) {
        assert_whole(paths[i]);
        cr_assert_str_eq(text_at(manifest_of(paths[i]), "/reason"), i ? "second" : "first");
    }
    cr_assert_eq(length_at(hear(stopper), "/parameters/recordings"), 3);
}

/* Raises the limit one by one, so that each descriptor that the call needs is the last once. */
static void starve(const Scene *scene, const char *call) {
    rlim_t usual = set_limit(scene->daemon, RLIMIT_NOFILE, 64);
    unsigned failures = 0;

    set_limit(scene->daemon, RLIMIT_NOFILE, usual);
    for (rlim_t limit = 3;; limit++, failures++) {
        Peer *peer = dial();

        ask(peer, CALL("List", ""));
        set_limit(scene->daemon, RLIMIT_NOFILE, limit);
        const char *reply = json_to_line(ask(peer, call));
        set_limit(scene->daemon, RLIMIT_NOFILE, usual);
        hang_up(peer);
        if (!strstr(reply, "\"message\""))
            break;
        cr_assert(strstr(reply, "Too many open files") || strstr(reply, "descriptors"),
                  "at %lu: %s", limit, reply);
    }
    cr_assert_gt(failures, 0);
}

Test(faults, no_descriptors_for_a_snapshot) {
    Scene scene = scene_start(NULL);

    starve(&scene, CALL("Snapshot", WITH("\"session\":\"it\"")));
    cr_assert_eq(stored_count("*"), 2);
    assert_usable(&scene);
}

Test(faults, no_descriptors_for_an_attach) {
    Scene scene = scene_start(NULL);
    Child *other = puppet_start();

    starve(&scene, format(CALL("Attach", WITH("\"pid\":%d,\"name\":\"other\"")), other->pid));
    cr_assert_eq(length_at(manifest_of(snapshot("other")), "/notes"), 0);
    assert_usable(&scene);
}

Test(faults, no_descriptor_for_a_client) {
    Scene scene = scene_start(NULL);
    rlim_t limit = 0;

    while (exists(format("/proc/%d/fd/%lu", scene.daemon->pid, limit)))
        limit++;

    rlim_t usual = set_limit(scene.daemon, RLIMIT_NOFILE, limit);
    while (!strstr(ptctl("list").err, "run out of descriptors; raise its LimitNOFILE="))
        dial();
    set_limit(scene.daemon, RLIMIT_NOFILE, usual);
    assert_usable(&scene);
}

typedef void Mishap(Child *puppet);

static void die(Child *puppet) {
    kill(puppet->pid, SIGKILL);
    child_finish(puppet);
}

static void exec_again(Child *puppet) {
    puppet_do(puppet, "exec-from-thread");
}

/* The daemon has known this thread under the id that it gives up. */
static void exec_from_helper(Child *puppet) {
    puppet_do(puppet, "exec-from-helper");
}

/* A session of a process that has exec'd goes on, whenever that happened. */
static void assert_carries_on(Child *puppet, const char *session) {
    if (puppet->pid) {
        AWAIT(
            int_at(session_named(session), "/threads") == 1 &&
            (puppet_do(puppet, "spin"), function_in(report_of(snapshot(session)), "spin_in_main")));
    }
    assert_whole(snapshot(session));
    ok(ptctl("stop", session));
}

static void disturb_each_step_of_attach(Mishap *mishap) {
    Child *daemon = daemon_start(NULL);
    pid_t worker;

    for (unsigned answer = 1;; answer++) {
        Child *puppet = puppet_start();

        puppet_do(puppet, "start-helper");
        Child *client =
            trap_ptctl(daemon, answer, &worker, "attach", format("%d", puppet->pid), SMALL);

        if (!worker) {
            cr_assert_gt(answer, 3);
            return;
        }
        mishap(puppet);
        trap_release(worker);

        Result result = child_finish(client);
        if (result.status != 0 && !puppet->pid)
            assert_refused(result, 1, "has exited");
        else
            assert_carries_on(puppet, ok(result));
    }
}

static void disturb_each_step_of_snapshot(Mishap *mishap) {
    Child *daemon = daemon_start(NULL);
    pid_t worker;

    for (unsigned answer = 1;; answer++) {
        Child *puppet = puppet_start();
        const char *session = attach(puppet, SMALL);

        snapshot(session);
        Child *client = trap_ptctl(daemon, answer, &worker, "snapshot", session);
        if (!worker) {
            cr_assert_gt(answer, 3);
            return;
        }
        mishap(puppet);
        trap_release(worker);
        assert_whole(ok(child_finish(client)));
        assert_carries_on(puppet, session);
    }
}

Test(faults, a_target_that_dies_at_any_step_of_attach) {
    disturb_each_step_of_attach(die);
}

Test(faults, a_target_that_execs_at_any_step_of_attach) {
    disturb_each_step_of_attach(exec_again);
}

Test(faults, an_older_thread_that_execs_at_any_step_of_attach) {
    disturb_each_step_of_attach(exec_from_helper);
}

Test(faults, a_target_that_dies_at_any_step_of_a_snapshot) {
    disturb_each_step_of_snapshot(die);
}

Test(faults, a_target_that_execs_at_any_step_of_a_snapshot) {
    disturb_each_step_of_snapshot(exec_again);
}
