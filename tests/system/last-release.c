/* The last release's programs and files keep working with today's daemon and ptctl. */
#include <signal.h>

#include "tests/support/trail.h"
#include "tests/system/stored.h"
#include "tests/system/triggering.h"

SUITE(last_release);

#define ONE_STEP "work(step(leaf))"

/* A path in its installation. */
static char *released(const char *relative) {
    static const char *prefix;

    if (!prefix) {
        prefix = source_path("build/last-release");

        Result set_up = run(source_path("tests/rigs/release/set-up.sh"), prefix);
        if (set_up.status == 77)
            cr_skip_test("%s", text_trim(set_up.err));
        ok(set_up);
    }
    return format("%s/%s", prefix, relative);
}

#define old_ptctl(...) run(released("bin/ptctl"), __VA_ARGS__)

/* It runs with the release's libpttrail. */
static const char *old_scenes(void) {
    ok(run(source_path("tests/programs/with-pttrail.sh"), released("lib/pkgconfig"), "cc", "-O2",
           "-pthread", source_path("tests/programs/trail-scenes.c"), "-o", scratch("scenes")));
    assert_contains(ok(run("ldd", scratch("scenes"))),
                    format("%s/libpttrail.so", ok(run("realpath", released("lib")))));
    return scratch("scenes");
}

static json_object *listed(Result result, const char *pointer) {
    return json_at(parse_json(ok(result)), pointer);
}

Test(last_release, its_ptctl_drives_the_daemon) {
    daemon_start(NULL);
    Child *puppet = puppet_start(),
          *watch = child_start(ARGV(released("bin/ptctl"), "watch", "--json"));

    child_read_line(watch);
    assert_contains(ok(old_ptctl("doctor")), "sample");
    cr_assert_str_eq(ok(old_ptctl("attach", format("%d", puppet->pid), "--name=web",
                                  "--engine=sample", "--label=tier=front", "--frequency=999")),
                     "web");
    assert_contains(ok(old_ptctl("list")), "web");
    cr_assert_eq(int_at(listed(old_ptctl("list", "--json"), "/sessions/0"), "/pid"), puppet->pid);
    assert_refused(old_ptctl("snapshot", "absent"), 1, "absent");

    puppet_do(puppet, "spin");
    const char *recording = ok(old_ptctl("snapshot", "--label=tier=front", "--reason=by hand"));
    cr_assert_str_eq(text_at(watch_await(watch, "recording"), "/recording/path"), recording);
    cr_assert_str_eq(text_at(listed(old_ptctl("recordings", "--json"), "/recordings/0"), "/reason"),
                     "by hand");
    assert_sampled(report_of(recording), "spin_in_main");
    assert_refused(old_ptctl("report", recording), 1,
                   "format version 2 and this pttrace reads up to 1");

    cr_assert_str_eq(ok(old_ptctl("stop", "web")), recording);
    ok(old_ptctl("rm", recording));
    cr_assert_not(exists(recording));
    cr_assert_eq(old_ptctl("run", "--engine=sample", "--", "sh", "-c", "exit 3").status, 3);
    puppet_assert_unharmed(puppet);
}

Test(last_release, its_ptctl_arms_triggers) {
    Stage stage = stage_start("incidents", NULL);

    ok(old_ptctl("attach", format("%d", stage.target->pid), "--name=it", "--on-exit", UNLIMITED));
    ok(old_ptctl("arm", "it", "--on-call=plain", "--for=1h"));
    assert_contains(ok(old_ptctl("list")), "plain");

    puppet_do(stage.target, "plain 0");
    assert_contains(ok(ptctl("report", next_recording(&stage))), "plain");
    kill(stage.target->pid, SIGKILL);
    cr_assert_eq(int_at(next_trigger(&stage), "/signal"), SIGKILL);
}

Test(last_release, its_libpttrail_is_recorded_and_asks_for_snapshots) {
    daemon_start(NULL);
    Child *target = target_start(ARGV(old_scenes(), "serve")), *watch = watch_start();
    const char *session = attach(target, "--engine=trail");

    play(target, "work=1");
    const char *recording = snapshot(session);
    assert_outline(calls_of(recording), ONE_STEP);

    watch_await(watch, "recording");
    play(target, "ask=too slow");
    cr_assert_str_eq(text_at(watch_await(watch, "recording"), "/recording/reason"), "too slow");
}

Test(last_release, its_libpttrail_writes_files_that_open) {
    ok(run("env", format("PTTRAIL_FILE=%s", scratch("trail")), old_scenes(), "work=1"));
    assert_outline(calls_of(scratch("trail")), ONE_STEP);
}

/* As in an upgrade, which restarts the daemon under its sessions. */
Test(last_release, its_store_opens_and_its_sessions_go_on) {
    Child *daemon = daemon_start_from(released("bin/pttraced"), NULL), *puppet = puppet_start();
    Child *scenes = target_start(ARGV(old_scenes(), "serve"));

    ok(old_ptctl("attach", format("%d", puppet->pid), "--name=sampled", "--label=tier=web",
                 "--engine=sample", "--frequency=999", "--on-exit"));
    ok(old_ptctl("attach", format("%d", scenes->pid), "--name=traced", "--engine=trail"));
    puppet_do(puppet, "spin");
    play(scenes, "work=1");

    const char *sampled = ok(old_ptctl("snapshot", "sampled", "--reason=before"));
    const char *traced = ok(old_ptctl("snapshot", "traced"));
    kill(daemon->pid, SIGTERM);
    ok(child_finish(daemon));

    daemon_start(NULL);
    json_object *recordings = listed(ptctl("recordings", "--json"), "/recordings");
    cr_assert_eq(json_object_array_length(recordings), 2);
    cr_assert_str_eq(text_at(json_find(recordings, "path", sampled), "/reason"), "before");
    assert_sampled(report_of(sampled), "spin_in_main");
    assert_outline(calls_of(traced), ONE_STEP);

    cr_assert_str_eq(text_at(session_named("sampled"), "/labels/tier"), "web");
    play(scenes, "work=1");
    cr_assert_geq(count_calls(calls_of(snapshot("traced")), "step", "leaf"), 1);

    /* A new recording shares its binaries with the old ones, and outlasts them. */
    puppet_do(puppet, "spin");
    const char *later = snapshot("sampled");
    cr_assert_eq(int_at(manifest_of(later), "/sample/frequency"), 999);
    ok(ptctl("rm", sampled, traced));
    cr_assert_not(exists(sampled) || exists(traced));
    assert_whole(later);
    assert_sampled(report_of(later), "spin_in_main");

    Child *watch = watch_start();
    kill(puppet->pid, SIGKILL);
    assert_contains(text_at(watch_await(watch, "recording"), "/recording/reason"), "signal 9");
}
