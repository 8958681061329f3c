/* Sessions outlast their daemon. */
#include <signal.h>

#include "tests/system/triggering.h"

SUITE(restart);

static void assert_restored_after(int signal_number) {
    Child *daemon = daemon_start(NULL), *kept = puppet_start(), *stopped = puppet_start(),
          *gone = puppet_start();

    attach(kept, "--name", "kept", "--label", "tier=web", "--frequency", "499");
    attach(gone, "--name", "gone");
    ok(ptctl("stop", attach(stopped)));
    kill(daemon->pid, signal_number);
    child_finish(daemon);
    ok(child_finish(gone));

    daemon_start(NULL);
    cr_assert_eq(length_at(parse_json(ok(ptctl("list", "--json"))), "/sessions"), 1);

    json_object *manifest = manifest_of(snapshot("kept"));
    cr_assert_eq(int_at(manifest, "/process/pid"), kept->pid);
    cr_assert_eq(int_at(manifest, "/sample/frequency"), 499);
    cr_assert_str_eq(text_at(manifest, "/labels/tier"), "web");
    cr_assert_str_eq(text_at(manifest, "/gaps/0/kind"), "restart");
    assert_contains(text_at(manifest, "/notes/0"), "the daemon was restarted");
    puppet_assert_unharmed(kept);
}

Test(restart, a_session_goes_on_after_a_stop) {
    assert_restored_after(SIGTERM);
}

Test(restart, a_session_goes_on_after_a_kill) {
    assert_restored_after(SIGKILL);
}

Test(restart, triggers_come_back_with_their_session) {
    Stage stage = stage_start("incidents", "--on-call=plain", "--on-exit", UNLIMITED);

    kill(stage.daemon->pid, SIGKILL);
    child_finish(stage.daemon);
    await_probes(&stage, 0);

    daemon_start(NULL);
    stage.watch = watch_start();
    AWAIT(count_probes(stage.target) > 0);
    await_state(0, "armed", "--on-call plain");
    puppet_do(stage.target, "plain 0");
    assert_contains(text_at(manifest_of(next_recording(&stage)), "/reason"), "plain");
    kill(stage.target->pid, SIGKILL);
    assert_contains(text_at(manifest_of(next_recording(&stage)), "/reason"), "signal 9");
}
