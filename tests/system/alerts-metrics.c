/* What pttrace-alerts tells Prometheus of the daemon. */
#include <signal.h>

#include "tests/system/webhook.h"

SUITE(alerts_metrics);

Test(alerts_metrics, metrics_tell_what_the_daemon_holds) {
    Receiver receiver = start_with_session(NULL);
    const char *user_dir = scratch(format("store/%u", geteuid()));

    snapshot("web");
    snapshot("web");
    cr_assert_eq(metric(receiver, "pttrace_sessions"), 1);
    if (geteuid() == 0)
        ok(ptctl("arm", "web", "--on-call=f@libnone"));
    cr_assert_eq(metric(receiver, "pttrace_triggers{state=\"waiting\"}"), geteuid() == 0);
    cr_assert_eq(metric(receiver, "pttrace_triggers{state=\"armed\"}"), 0);
    ok(run("sh", "-c", "promtool check metrics <\"$0\"", scratch("answer")));

    /* The recordings, with each binary once. */
    const char *sizes = ok(run("sh", "-c", "du -csB1 \"$0\"/* | tail -n 1", user_dir));
    cr_assert_eq(metric(receiver, "pttrace_store_bytes"), strtoll(sizes, NULL, 10));
    cr_assert_eq(metric(receiver, "pttrace_snapshot_failures_total"), 0);

    remove_from_store(user_dir);
    write_text(user_dir, "in the way");
    cr_assert_neq(ptctl("snapshot", "web").status, 0);
    ok(ptctl("stop", "web"));
    cr_assert_eq(metric(receiver, "pttrace_sessions"), 0);
    cr_assert_eq(metric(receiver, "pttrace_snapshots_total"), 2);
    cr_assert_eq(metric(receiver, "pttrace_snapshot_failures_total"), 1);
}

Test(alerts_metrics, metrics_keep_the_losses_and_suppressed_hits_of_ended_sessions) {
    if (geteuid() != 0)
        cr_skip_test("needs root, for probes");

    exclude_other_daemons();
    Child *daemon = daemon_start(NULL), *puppet = puppet_start();
    Receiver receiver = receiver_start(NULL);
    const char *session = attach(puppet, "--on-call", "spin_in_main", "--max-snapshots", "1");

    /* A stopped daemon leaves the side records to overflow. */
    cr_assert_eq(metric(receiver, "pttrace_losses_total"), 0);
    cr_assert_eq(kill(daemon->pid, SIGSTOP), 0);
    puppet_do(puppet, "map 20000");
    cr_assert_eq(kill(daemon->pid, SIGCONT), 0);
    while (metric(receiver, "pttrace_suppressed_hits_total") == 0)
        puppet_do(puppet, "spin");

    ok(ptctl("stop", session));
    cr_assert_gt(metric(receiver, "pttrace_suppressed_hits_total"), 0);
    cr_assert_gt(metric(receiver, "pttrace_losses_total"), 0);
}

Test(alerts_metrics, a_users_receiver_counts_only_their_own) {
    if (geteuid() != 0)
        cr_skip_test("needs root, to act as another user");

    daemon_start("socket-mode = 0666\n");
    snapshot(attach(puppet_start(), "--name", "web"));
    ok(run("cp", product("pttrace-alerts"), scratch("")));
    write_text(scratch("token"), TOKEN);

    Child *child = child_start(ARGV("setpriv", "--reuid=61001", "--regid=61001", "--clear-groups",
                                    "--pdeathsig=KILL", scratch("pttrace-alerts"), "--listen", "0",
                                    "--config", "/dev/null", "--token-file", scratch("token")));
    Receiver receiver = {child, skip_prefix(child_read_line(child), "listening on ")};

    deliver(receiver, alert("1", "'session': 'web'"));
    await_outcome(receiver, "unmatched", 1);
    cr_assert_eq(metric(receiver, "pttrace_sessions"), 0);
    cr_assert_eq(metric(receiver, "pttrace_snapshots_total"), 0);
    cr_assert_eq(metric(receiver, "pttrace_store_bytes"), 0);
}
