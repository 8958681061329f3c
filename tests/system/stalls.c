/* Incidents of known cause, each beside a busy bystander. */
#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>

#include "tests/system/verdict.h"

SUITE(stalls);

static Outage start(const char *const *options) {
    daemon_start_with_hooks(NULL);
    return outage_start(program("outage"), options);
}

#define SAMPLED ARGV("--engine=sample")

static const char *record(const char *incident) {
    Outage outage = start(SAMPLED);

    outage_play(outage, incident);
    return outage_finish(outage);
}

/* On a busy machine, work can be the lesser part beside the lack of a CPU. */
static void assert_works_in(json_object *cause, const char *function) {
    cr_assert(streq(text_at(cause, "/state"), "running") ||
                  streq(text_at(cause, "/state"), "runnable"),
              "%s", json_to_line(cause));
    assert_in_stack(cause, function);
}

static void assert_held_by_keeper(const char *incident, const char *waiter, const char *holder) {
    const char *recording = record(incident), *screen = first_screen(recording);
    json_object *stall = stall_with(recording, "server", holder);

    assert_in_stack(stall, waiter);
    assert_works_in(root_cause(stall), holder);
    cr_assert_str_eq(thread_name(recording, int_at(root_cause(stall), "/tid")), "keeper");
    assert_contains(screen, holder);
}

Test(stalls, a_mutex_leads_to_its_holder) {
    assert_mutex_explained(record("mutex"));
}

Test(stalls, an_rwlock_leads_to_its_writer) {
    assert_held_by_keeper("rwlock", "read_balance", "reload_catalog");
}

Test(stalls, a_condition_leads_to_the_thread_that_signals) {
    assert_held_by_keeper("condition", "await_settlement", "settle_accounts");
}

Test(stalls, a_file_lock_leads_to_its_holder) {
    assert_held_by_keeper("file-lock", "append_log", "rotate_log");
}

static void assert_peer_named(const char *incident, const char *function) {
    Outage outage = start(SAMPLED);
    const char *peer = format("tcp 127.0.0.1:%jd", perform(outage.target, "port"));

    outage_play(outage, incident);
    const char *recording = outage_finish(outage), *screen = first_screen(recording);
    json_object *cause =
        json_find(json_at(stall_with(recording, "server", peer), "/causes"), "object", peer);

    cr_assert_not_null(cause, "%s", screen);
    assert_in_stack(cause, function);
    assert_contains(screen, peer);
    assert_contains(screen, function);
}

Test(stalls, a_socket_has_its_peer_though_the_descriptor_is_reused) {
    assert_peer_named("socket", "query_database");
}

Test(stalls, a_socket_in_poll_too) {
    assert_peer_named("poll", "poll_database");
}

Test(stalls, a_socket_in_epoll_too) {
    assert_peer_named("epoll", "epoll_database");
}

Test(stalls, a_chain_leads_through_a_lock_to_a_peer) {
    assert_peer_named("chain", "replicate");
}

Test(stalls, a_pipe_has_its_path) {
    const char *recording = record("pipe");

    cr_assert_str_eq(text_at(stall_with(recording, "server", scratch("queue")), "/causes/0/object"),
                     scratch("queue"));
    assert_contains(first_screen(recording), scratch("queue"));
}

/* A fast disk leaves as much time to the kernel's own work, so the call may be the second part. */
static void assert_disk_named(const char *incident, const char *function, const char *call) {
    struct statfs place;

    cr_assert_eq(statfs(scratch(""), &place), 0);
    if (place.f_type == TMPFS_MAGIC)
        cr_skip_test("the scratch directory is on no disk");

    Outage outage = start(SAMPLED);
    outage_play(outage, "make-data");
    outage_play(outage, incident);

    const char *recording = outage_finish(outage), *screen = first_screen(recording);
    assert_in_stack(stall_with(recording, "server", function), function);
    assert_contains(screen, function);
    assert_contains(screen, call);
    assert_contains(screen, scratch("data"));
}

Test(stalls, fsync_has_its_file) {
    assert_disk_named("fsync", "commit_journal", "fsync");
}

Test(stalls, a_read_has_its_file) {
    assert_disk_named("read", "scan_table", "pread");
}

Test(stalls, a_page_fault_has_its_file) {
    assert_disk_named("fault", "touch_index", "page fault");
}

Test(stalls, a_thread_without_a_cpu_is_said_to_be) {
    const char *recording = record("starve");

    cr_assert_str_eq(text_at(stall_with(recording, "server", "yield_to_hog"), "/causes/0/state"),
                     "runnable");
    assert_contains(first_screen(recording), "CPU");
}

Test(stalls, a_sleep_is_said_to_be) {
    const char *recording = record("sleep");

    cr_assert_str_eq(text_at(stall_with(recording, "server", "back_off"), "/causes/0/state"),
                     "sleeping");
    assert_contains(first_screen(recording), "back_off");
}

Test(stalls, a_stop_is_said_to_be) {
    Outage outage = start(SAMPLED);

    kill(outage.target->pid, SIGSTOP);
    perform(target_start(ARGV(program("waits"))), "stall 600");
    kill(outage.target->pid, SIGCONT);
    outage_play(outage, "warm");

    const char *recording = outage_finish(outage);
    cr_assert_str_eq(text_at(stall_with(recording, "server", "stopped"), "/causes/0/state"),
                     "stopped");
    assert_contains(
        ok(run("sh", "-c", "\"$0\" report \"$1\" | head -n 24", product("ptctl"), recording)),
        "stopped");
}

Test(stalls, work_has_its_path) {
    const char *recording = record("work");

    assert_works_in(root_cause(stall_with(recording, "server", "rebuild_index")), "rebuild_index");
    assert_contains(first_screen(recording), "rebuild_index");
}

Test(stalls, work_is_found_in_a_loop_that_has_never_blocked) {
    daemon_start_with_hooks(NULL);
    Outage outage = {target_start(ARGV(program("outage"), scratch("")))};

    outage_play(outage, "stay-saturated");
    outage.session = attach(outage.target, "--engine=sample");
    outage_play(outage, "saturate");
    outage_play(outage, "stay-saturated");
    outage_play(outage, "work");
    assert_works_in(root_cause(stall_with(outage_finish(outage), "server", "rebuild_index")),
                    "rebuild_index");
}

/* A busy machine can keep any thread from the CPU, and that is a stall. */
Test(stalls, calm_and_saturated_loops_have_none) {
    Outage outage = start(SAMPLED);

    outage_play(outage, "saturate");
    outage_play(outage, "warm");

    json_object *stalls = json_at(report_of(outage_finish(outage)), "/stalls");
    for (size_t i = 0; i < json_object_array_length(stalls); i++) {
        json_object *stall = json_object_array_get_idx(stalls, i);

        cr_assert_str_eq(text_at(root_cause(stall), "/state"), "runnable", "%s",
                         json_to_line(stall));
    }
}

#define ON_STALL ARGV("--engine=sample", "--on-stall=500ms", "--min-interval=0s")

/* The first, of however many a busy machine adds, in which a server shows this function. */
static const char *await_trigger_in(const char *function) {
    for (size_t count = 1;; count++) {
        const char *recording = await_recording(count);

        if (strstr(json_to_line(json_at(report_of(recording), "/stalls")), function))
            return recording;
    }
}

Test(stalls, the_trigger_fires_at_the_end) {
    Outage outage = start(ON_STALL);

    assert_contains(ok(ptctl("list")), "--on-stall 500 ms");
    outage_play(outage, "mutex");

    const char *recording = await_trigger_in("compact_ledger");
    cr_assert_str_eq(text_at(manifest_of(recording), "/trigger/kind"), "stall");
    cr_assert_eq(int_at(manifest_of(recording), "/trigger/thresholdNs"), 500 * (int64_t)NS_PER_MS);
    assert_mutex_explained(recording);
}

Test(stalls, the_trigger_fires_without_hooks_too) {
    daemon_start(NO_HOOKS);
    outage_play(outage_start(program("outage"), ON_STALL), "sleep");
    assert_contains(first_screen(await_trigger_in("back_off")), "back_off");
}

Test(stalls, the_trigger_fires_in_a_deadlock_which_has_both_sides) {
    outage_play(start(ON_STALL), "deadlock");
    const char *screen = first_screen(await_trigger_in("take_both_backwards"));

    assert_contains(screen, "deadlock");
    assert_contains(screen, "take_both_backwards");
    cr_assert_geq(count_lines(screen, "take_both"), 2, "%s", screen);
}

Test(stalls, the_trigger_fires_in_a_wait_for_a_silent_peer) {
    Outage outage = start(ON_STALL);
    const char *peer = format("tcp 127.0.0.1:%jd", perform(outage.target, "port"));

    outage_play(outage, "hang");
    const char *recording = await_trigger_in("await_silent_peer");
    cr_assert(json_object_get_boolean(
        json_at(stall_with(recording, "server", "await_silent_peer"), "/unfinished")));
    assert_contains(first_screen(recording), peer);
}

Test(stalls, the_trigger_can_be_armed_for_a_time_and_outlasts_the_daemon) {
    Child *daemon = daemon_start_with_hooks(NULL);
    Outage outage = outage_start(program("outage"), SAMPLED);

    assert_refused(ptctl("arm", outage.session, "--on-stall=1ms"), 2, "is not between 10");
    ok(ptctl("arm", outage.session, "--on-stall=1h", "--for=100ms"));
    AWAIT(!strstr(ok(ptctl("list")), "--on-stall"));
    ok(ptctl("arm", outage.session, "--on-stall=500ms", "--for=1h"));
    kill(daemon->pid, SIGTERM);
    ok(child_finish(daemon));

    daemon_start(NULL);
    AWAIT(strstr(ok(ptctl("list")), "--on-stall 500 ms"));
    outage_play(outage, "warm");
    outage_play(outage, "sleep");
    cr_assert_str_eq(text_at(manifest_of(await_recording(1)), "/trigger/kind"), "stall");
}
