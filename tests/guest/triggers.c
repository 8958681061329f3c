/* Triggers on the pt engine, for a user without privilege, under the installed unit. */
#include <signal.h>

#include "tests/guest/support/probes.h"
#include "tests/guest/support/puppet.h"
#include "tests/guest/support/scene-stream.h"

GUEST_SUITE(triggers);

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

/* A busy host can hold up the quick call for hundreds of milliseconds. */
Test(triggers, on_slow) {
    enum { SLOW_NS = 1200 * NS_PER_MS };
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    const char *session = attach_pt(ALICE, &puppet, "--on-slow=spin:1s");

    puppet_do(&puppet, VERB_SPIN, .size = 0);
    puppet_play(&puppet, 0);
    puppet_do(&puppet, VERB_SPIN, .size = SLOW_NS);

    json_object *manifest = assert_scene_recorded(&puppet, session);
    cr_assert_str_eq(text_at(manifest, "/trigger/arguments/0"), format("%#x", SLOW_NS));
    cr_assert_geq(int_at(manifest, "/trigger/durationNs"), SLOW_NS * 9LL / 10);
    puppet_exit(&puppet);
}

/* Each act of the scene has stopped at probes so many times, and nothing has been lost for it. */
static void assert_probes_hit(const char *recording, int64_t stops) {
    json_object *report = parse_json(ok(ptctl_as(ALICE, "report", "--json", recording)));
    json_object *state = json_find(json_at(report, "/states"), "name", "[probe]");

    cr_assert_eq(int_at(report, "/gaps"), 0, "%s", json_to_line(report));
    cr_assert_eq(state ? int_at(state, "/slices") : 0, 2 * stops, "%s", json_to_line(report));
    cr_assert_eq(int_at(function_in(report, "static_act"), "/slices"), 2);

    const char *stacks = ok(ptctl_as(ALICE, "decode", "--format=folded", "-o", "-", recording));
    assert_contains(stacks, "static_act");
    assert_lacks(stacks, "static_act;static_act");
}

/* The puppet plays its scene with every answer. So the one to being fed is the first hit. */
static void assert_call_in_scene_recorded(const char *option, int64_t stops) {
    Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);
    Answer before = puppet_do(&puppet, VERB_DESCRIBE);

    before.device.config = FAKEPT_MTC | 3 << __builtin_ctz(FAKEPT_MTC_PERIOD); /* As it will be. */
    await_idle(puppet.pid);
    const char *session = attach_pt(ALICE, &puppet, "--on-call=static_act", option);
    puppet_feed(&puppet, 0, stream_of_scene(puppet.pid, &before));

    assert_scene_recorded(&puppet, session);
    assert_probes_hit(await_recording(session), stops);
    puppet_exit(&puppet);
}

Test(triggers, a_uprobe_inside_the_traced_code_leaves_no_gap) {
    assert_call_in_scene_recorded(NULL, 1);
}

Test(triggers, a_hardware_breakpoint_inside_the_traced_code_leaves_no_gap) {
    assert_call_in_scene_recorded("--hardware-probes", 0);
}

/* Where the filter does not hide it, the trap that ends the step over a return is a third stop. */
Test(triggers, probes_on_entry_and_return_leave_no_gap_with_a_filter_or_without) {
    for (int filtered = 0; filtered < 2; filtered++) {
        Puppet puppet = puppet_start(ALICE, STATIC_PUPPET);

        await_idle(puppet.pid);
        const char *session = attach_pt(ALICE, &puppet, "--on-slow=static_act:60s",
                                        filtered ? "--filter=static_act" : NULL);
        puppet_play(&puppet, 0);
        assert_probes_hit(snapshot_as(ALICE, session), filtered ? 2 : 3);
        puppet_exit(&puppet);
    }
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
