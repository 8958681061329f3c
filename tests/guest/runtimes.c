/* Where a process's memory may not be read, a runtime gets its native frames and a note. */
#include "tests/guest/support/guest.h"
#include "tests/system/verdict.h"

GUEST_SUITE(runtimes);

#define PTRACE_SCOPE "/proc/sys/kernel/yama/ptrace_scope"
#define FORBIDDEN "its memory may not be read"

static const char python_script[] =
    "def canary_function():\n"
    "    print('ready', flush=True)\n"
    "    while input(): sum(range(100000)); print('done', flush=True)\n"
    "canary_function()\n";

static const char *attach_as_alice(const Child *target) {
    return ok(ptctl_as(ALICE, "attach", format("%d", target->pid), "--engine=sample"));
}

static bool has_note(const char *recording) {
    return strstr(json_to_line(manifest_of(recording)), FORBIDDEN);
}

/* The first snapshot waits until the worker has the binaries. */
static const char *record_python_under(const char *scope) {
    set_for_test(PTRACE_SCOPE, scope);
    Child *python =
        target_start(ARGV(AS(ALICE), "/usr/bin/python3", "-ISXutf8", "-c", python_script));
    Outage outage = {python, attach_as_alice(python)};

    snapshot_as(ALICE, outage.session);
    outage_play(outage, "work");
    return snapshot_as(ALICE, outage.session);
}

static const char *folded(const char *recording) {
    return ok(ptctl("decode", recording, "--format=folded"));
}

Test(runtimes, a_ptrace_scope_of_1_leaves_python_its_names) {
    const char *recording = record_python_under("1");

    assert_contains(folded(recording), ";<module>;canary_function");
    cr_assert(!has_note(recording));
}

Test(runtimes, a_ptrace_scope_of_2_leaves_python_native_frames_and_a_note) {
    const char *recording = record_python_under("2"), *stacks = folded(recording);

    assert_contains(stacks, ";_PyEval_EvalFrameDefault");
    assert_lacks(stacks, "canary_function");
    cr_assert(has_note(recording));
}

static bool lists_goroutines(const char *recording) {
    return strstr(ok(ptctl("report", "--json", recording)), "\"goroutines\"");
}

Test(runtimes, a_ptrace_scope_of_2_ends_the_lists_of_goroutines) {
    Child *bank = target_start(ARGV(AS(ALICE), program("bank-go")));
    const char *session = attach_as_alice(bank);

    set_for_test(PTRACE_SCOPE, "1");
    AWAIT(lists_goroutines(snapshot_as(ALICE, session)));

    write_text(PTRACE_SCOPE, "2");
    const char *recording = snapshot_as(ALICE, session);
    cr_assert(!lists_goroutines(recording));
    cr_assert(has_note(recording));
}
