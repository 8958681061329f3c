/* Triggers on the pt engine, for a user without privilege, under the installed unit. */
#include <signal.h>

#include "tests/guest/support/puppet.h"

GUEST_SUITE(triggers);

/* Each answer of the puppet's runs the scene, so the probes go in spin(), which is outside it. */
enum { SPIN_NS = 300 * NS_PER_MS };

static const char *await_recording(const char *session) {
    json_object *found = NULL;

    AWAIT((found = json_find(
               json_at(parse_json(ok(ptctl_as(ALICE, "recordings", "--json"))), "/recordings"),
               "session", session)));
    return text_at(found, "/path");
}

/* Returns the manifest, once the recording has shown the scene. */
static json_object *assert_scene_recorded(const Puppet *puppet, const char *session) {
    const char *recording = await_recording(session);

    assert_calls(events_as(ALICE, recording), puppet->pid, STATIC_SCENE);
    return manifest_of(recording);
}

Test(triggers, on_call) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet, "--on-call=spin");

    puppet_play(&puppet, 0);
    puppet_do(&puppet, VERB_SPIN, .size = 0x123);

    json_object *manifest = assert_scene_recorded(&puppet, session);
    cr_assert_str_eq(text_at(manifest, "/trigger/arguments/0"), "0x123");
    cr_assert_eq(int_at(manifest, "/trigger/tid"), puppet.pid);
    puppet_exit(&puppet);
}

Test(triggers, on_slow) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet, "--on-slow=spin:200ms");

    puppet_do(&puppet, VERB_SPIN, .size = 0);
    puppet_play(&puppet, 0);
    puppet_do(&puppet, VERB_SPIN, .size = SPIN_NS);

    json_object *manifest = assert_scene_recorded(&puppet, session);
    cr_assert_str_eq(text_at(manifest, "/trigger/arguments/0"), format("%#x", SPIN_NS));
    cr_assert_geq(int_at(manifest, "/trigger/durationNs"), SPIN_NS * 9LL / 10);
    puppet_exit(&puppet);
}

/* With the zombie gone before the daemon looks, this kernel leaves only the kprobe to tell. */
Test(triggers, on_exit) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet, "--on-exit");
    pid_t daemon = (pid_t)strtol(unit_property("pttraced.service", "MainPID"), NULL, 10);

    cr_assert_gt(daemon, 0);
    puppet_play(&puppet, 0);
    kill(daemon, SIGSTOP);
    kill(puppet.pid, SIGTERM);
    child_finish(puppet.child);
    kill(daemon, SIGCONT);
    cr_assert_eq(int_at(assert_scene_recorded(&puppet, session), "/trigger/signal"), SIGTERM);
}

Test(triggers, pt_and_sample_give_one_timeline) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = ok(ptctl_as(ALICE, "attach", puppet.pid_text, "--engine=pt,sample"));

    puppet_do(&puppet, VERB_SPIN, .size = SPIN_NS);
    puppet_play(&puppet, 0);

    json_object *report =
        parse_json(ok(ptctl_as(ALICE, "report", "--json", snapshot_as(ALICE, session))));
    json_object *pt = json_find(json_at(report, "/engines"), "name", "pt");
    json_object *sample = json_find(json_at(report, "/engines"), "name", "sample");

    cr_assert_eq(length_at(report, "/threads"), 1);
    cr_assert_str_eq(text_at(function_in(report, "spin"), "/engine"), "sample");
    cr_assert_lt(int_at(sample, "/fromNs") + SPIN_NS / 2, int_at(pt, "/fromNs"));
    cr_assert_leq(int_at(pt, "/toNs"), int_at(sample, "/toNs"));
}
