/* Node's event loop, and the notes for runtimes that name their code only on request. */
#include "tests/system/binaries.h"
#include "tests/system/runtimes.h"

SUITE(node);

#define SCRIPT source_path("tests/programs/event-loop.js")
#define FLAGS "--perf-basic-prof", "--interpreted-frames-native-stack"

static void remove_file(void *path) {
    unlink(path);
}

/* Requests with no rest between them could be a backlog, which is no stall. */
static void play_after_a_rest(Outage outage, const char *request) {
    AWAIT(strstr(read_text(format("/proc/%d/stat", outage.target->pid)), ") S "));
    outage_play(outage, request);
}

static const char *record_blocked_loop(const char *request, const char *const *argv) {
    daemon_start(NULL);
    cr_assert_eq(chdir(scratch("")), 0); /* V8 writes a log there. */
    Child *node = target_start(argv);
    at_teardown(remove_file, format("/tmp/perf-%d.map", node->pid));
    Outage outage = {node, await_names(attach(node, "--engine", "sample"))};

    for (int i = 0; i < 50; i++)
        outage_play(outage, "quick");
    play_after_a_rest(outage, request);
    play_after_a_rest(outage, "quick");
    return snapshot(outage.session);
}

static json_object *stall_of_loop(const char *recording) {
    json_object *stall = json_at(report_of(recording), "/stalls/0");

    cr_assert_eq(int_at(stall, "/tid"), int_at(stall, "/pid"));
    cr_assert_geq(int_at(stall, "/durationNs"), 300 * NS_PER_MS);
    return stall;
}

Test(node, a_blocked_event_loop_is_a_stall_in_javascript_names) {
    const char *recording = record_blocked_loop("slow", ARGV("node", FLAGS, SCRIPT));
    const char *stack = json_to_line(json_at(stall_of_loop(recording), "/stack"));

    assert_contains(stack, "handleRequest");
    assert_contains(stack, "renderInvoice");
    assert_contains(first_screen(recording), "renderInvoice");
    assert_lacks(ptctl("report", recording).err, "perf map");

    const char *folded = ok(ptctl("decode", recording, "--format=folded"));
    cr_assert_geq(share_of_stacks(folded, "renderInvoice", "handleRequest"), 95);
    cr_assert_geq(share_of_stacks(folded, "renderInvoice", ";uv_run;"), 95);
}

Test(node, a_wait_for_a_worker_thread_leads_to_what_that_ran) {
    const char *recording = record_blocked_loop("lock", ARGV("node", FLAGS, SCRIPT, "keeper"));
    json_object *stall = stall_with(recording, "node", "readIndex");

    assert_contains(json_to_line(json_at(stall, "/causes")), "rebuildIndex");
    assert_contains(first_screen(recording), "renderInvoice");
}

Test(node, without_a_map_it_is_a_stall_too_and_a_note_gives_the_flags) {
    const char *recording = record_blocked_loop("slow", ARGV("node", SCRIPT));

    stall_of_loop(recording);
    cr_assert_eq(count_lines(ptctl("report", recording).err, "--perf-basic-prof"), 1);
}

Test(node, java_is_known_by_its_library) {
    daemon_start(NULL);
    ok(run("cp", program("libpuppet-first.so"), scratch("libjvm.so")));
    Child *target = target_start(
        ARGV("env", format("LD_PRELOAD=%s", scratch("libjvm.so")), program("copied-text"), "late"));
    const char *recording = snapshot(attach(target, "--engine", "sample"));

    cr_assert_eq(count_lines(ptctl("report", recording).err, "Compiler.perfmap"), 1);
    assert_lacks(ptctl("report", "--perf-map", "/dev/null", recording).err, "Compiler.perfmap");
}
