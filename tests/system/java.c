/*
 * Java's own names in stacks and verdicts, with Debian's default JVM. To try another, set
 * $PTTRACE_JAVA to the path of its `java`.
 */
#include <signal.h>

#include "tests/system/runtimes.h"

SUITE(java);

#define LEDGER "tests/programs/Ledger.java"
#define MERGING "Ledger.mergePages;Ledger.mergePage;Ledger.addUp"

/*
 * On a small machine the JVM would choose the serial collector, and then leave the polls out of a
 * counted loop, which alone tell its method and line. The other options only keep the JVM's files
 * out of /tmp and the working directory.
 */
#define LEDGER_ON(java, ...)                                                                 \
    java, "-XX:+AlwaysActAsServerClassMachine", "-XX:-UsePerfData",                          \
        format("-XX:ErrorFile=%s", scratch("error.log")), "-cp", program(""), ##__VA_ARGS__, \
        "Ledger"

#define ledger_start(...) attach_to(target_start(ARGV(LEDGER_ON(jvm(), ##__VA_ARGS__))))

static const char *jvm(void) {
    return getenv("PTTRACE_JAVA") ?: "/usr/lib/jvm/default-java/bin/java";
}

/* Its thread IDs are not the host's. */
Test(java, a_monitor_leads_to_the_slow_path_of_its_holder_in_a_container) {
    daemon_start_with_hooks(NULL);
    Child *target =
        target_start(ARGV("unshare", "--pid", "--mount-proc", "--kill-child", LEDGER_ON(jvm())));
    char *pid = read_text(format("/proc/%d/task/%d/children", target->pid, target->pid));
    Outage outage = {target, await_names(ok(ptctl("attach", text_trim(pid), "--engine=sample")))};

    outage_play(outage, "warm");
    const char *recording = record_incident(outage, "monitor"),
               *screen = incident_screen(ARGV(recording));
    json_object *stall = stall_with(recording, "server", "Ledger.compact");

    assert_in_stack(stall, "\"Ledger.serve\",\"Ledger.readBalance\"");
    cr_assert_str_eq(thread_name(recording, int_at(root_cause(stall), "/tid")), "keeper");
    assert_in_stack(root_cause(stall), "\"Ledger.compact\",\"Ledger.mergePages\"");
    assert_contains(screen, "for a Java monitor");
    assert_contains(screen, format("readBalance (%s)", place_of(LEDGER, "// the waiting line")));
    assert_contains(screen, format("addUp (%s)", place_of(LEDGER, "// the slow line")));
    assert_lacks(ptctl("report", recording).err, "perf map");

    /* A thread that has slept throughout was never seen by the hooks. */
    assert_contains(ok(ptctl("decode", recording, "--format=folded")),
                    ";Ledger.listen;java.net.ServerSocket.accept;");
}

Test(java, so_does_a_reentrant_lock) {
    daemon_start_with_hooks(NULL);
    Outage outage = ledger_start();

    outage_play(outage, "warm");
    const char *recording = record_incident(outage, "lock");
    json_object *stall = stall_with(recording, "server", "Ledger.rewriteJournal");

    assert_in_stack(stall, "\"Ledger.readJournal\"");
    assert_in_stack(root_cause(stall), "\"Ledger.rewriteJournal\",\"Ledger.mergePages\"");
    assert_contains(incident_screen(ARGV(recording)), "for a lock");
}

Test(java, a_deadlock_on_monitors_is_called_that) {
    daemon_start_with_hooks(NULL);
    Outage outage = ledger_start();

    outage_play(outage, "warm");
    const char *screen = incident_screen(ARGV(record_incident(outage, "deadlock")));

    assert_contains(screen, " deadlock: thread");
    assert_contains(screen, "Ledger.transfer (Ledger.java:");
}

/* The options make sure of an interpreted caller, a compiled method, and one inlined into that. */
Test(java, interpreted_compiled_and_inlined_methods_are_in_one_stack) {
    daemon_start_with_hooks(NULL);
    Outage outage = ledger_start(
        "-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=500", "-XX:CompileCommand=quiet",
        "-XX:CompileCommand=exclude,Ledger::mergePages", "-XX:CompileCommand=inline,Ledger::addUp");

    assert_samples_whole(record_incident(outage, "heat"), "keeper", MERGING);
}

/* Whether each of the program's methods in this stack has a caller that does call it. */
static bool is_possible_audit(const char *stack) {
    static const char *const calls[][2] = {
        {"Ledger.serve", ";Ledger.audit"},
        {"Ledger.audit", ";Ledger.mixCalls"},
        {"Ledger.mixCalls", ";Ledger.fibonacci"},
        {"Ledger.fibonacci", ";Ledger.fibonacci"},
        {"Ledger.fibonacci", ";Ledger.lambda$static$"},
    };
    const char *at = strstr(stack, ";Ledger.audit");

    if (!at || !strstr(stack, ";java.lang.Thread.run;") || strstr(stack, "unknown]"))
        return false;
    for (; at; at = strstr(at + 1, ";Ledger.")) {
        bool is_known = false;

        for (size_t i = 0; i < ELEMENTSOF(calls); i++)
            is_known |=
                skip_prefix(at, calls[i][1]) && skip_prefix(at - strlen(calls[i][0]), calls[i][0]);
        if (!is_known)
            return false;
    }
    return true;
}

/* With no options, the code goes through every tier while it is sampled. */
Test(java, short_calls_of_every_kind_have_whole_stacks) {
    daemon_start_with_hooks(NULL);
    const Strings *stacks = samples_of(record_incident(ledger_start(), "audit"), "keeper");
    size_t right = 0, deep = 0;

    ARRAY_FOREACH(stack, stacks) {
        right += is_possible_audit(*stack);
        deep += strstr(*stack, "fibonacci;Ledger.fibonacci;Ledger.fibonacci") != NULL;
    }
    cr_assert(deep > 0 && right * 100 >= stacks->count * 95, "%zu of %zu are right, %zu deep",
              right, stacks->count, deep);
}

Test(java, a_pause_for_garbage_collection_is_one_finding) {
    daemon_start_with_hooks(NULL);
    Child *target = target_start(ARGV(LEDGER_ON(jvm(), "-XX:+UseSerialGC", "-Xmx2g")));

    outage_play((Outage){target}, "fill");
    Outage outage = attach_to(target);
    const char *recording = record_incident(outage, "collect");
    const char *screen = incident_screen(ARGV(recording));

    assert_in_stack(stall_with(recording, "keeper", "garbage collection"), "Ledger.tidyUp");
    assert_in_stack(stall_with(recording, "bystander", "garbage collection"), "Ledger.bystander");
    cr_assert_eq(count_lines(screen, "garbage collection"), 1, "%s", screen);
    assert_contains(screen, "The process was paused for garbage collection");
    assert_contains(screen, format("tidyUp (%s)", place_of(LEDGER, "// the collecting line")));
}

/* The JVM takes a SIGSEGV for a null pointer and for a full stack, and goes on. */
Test(java, a_calm_jvm_has_no_stall_and_its_own_faults_are_no_crash) {
    daemon_start_with_hooks(NULL);
    Child *target = target_start(ARGV(LEDGER_ON(jvm())));

    outage_play((Outage){target}, "warm");
    Outage outage = attach_to(target);
    json_object *stalls = json_at(report_of(record_incident(outage, "idle")), "/stalls");

    /* A busy machine keeps threads from the CPU, also one that a safepoint is waiting for. */
    for (size_t i = 0; i < json_object_array_length(stalls); i++) {
        const char *stall = json_to_line(json_object_array_get_idx(stalls, i));

        cr_assert(strstr(stall, "\"runnable\"") || strstr(stall, "a safepoint"), "%s", stall);
    }

    outage_play(outage, "fault");
    child_write_line(outage.target, "fail");
    cr_assert_eq(child_finish(outage.target).status, 3);
    ok(ptctl("stop", "--snapshot", outage.session));

    const char *screen = incident_screen(ARGV(await_recording(3)));
    assert_contains(screen, "code 3");
    assert_lacks(screen, "SIGSEGV");
}

Test(java, a_real_crash_has_the_methods_that_led_to_it) {
    daemon_start_with_hooks(NULL);
    Outage outage = ledger_start();

    record_incident(outage, "warm");
    child_write_line(outage.target, "crash");
    cr_assert_eq(child_finish(outage.target).status, 128 + SIGABRT);
    ok(ptctl("stop", "--snapshot", outage.session));

    const char *recording = await_recording(3);
    assert_contains(incident_screen(ARGV(recording)), "died of SIGABRT");
    assert_in_stack(json_at(report_of(recording), "/crash"), "\"Ledger.main\",\"Ledger.play\"");
}

Test(java, scribbling_spoils_only_its_own_names) {
    daemon_start_with_hooks(NULL);
    Outage vandal = ledger_start(), neighbour = ledger_start();
    const char *recording = record_incident(vandal, "scribble"), *stacks = stacks_of(recording);

    assert_contains(stacks, ";Ledger.scribble;[frames unknown];" MERGING);
    assert_lacks(stacks, "Spoilt.work");
    cr_assert_null(gap_in(recording, "historyLost"));
    assert_contains(stacks_of(record_incident(neighbour, "spoilt")),
                    ";Ledger$Spoilt.work;" MERGING);
}

/* The copy of the JDK claims to be version 99. Only the files that find the others are no links. */
Test(java, an_unknown_version_gets_native_frames_and_one_note) {
    const char *script =
        "home=$(dirname \"$(dirname \"$(realpath \"$0\")\")\")\n"
        "cp -rs \"$home\" \"$1\" && cd \"$1\" || exit\n"
        "for file in bin/java lib/libjli.so lib/server/libjvm.so; do\n"
        "    cp --remove-destination \"$home/$file\" $file || exit\n"
        "done\n"
        "perl -0777 -pi -e 's/(64-Bit Server VM \\()\\d\\d/${1}99/g' lib/server/libjvm.so";

    daemon_start_with_hooks(NULL);
    ok(run("sh", "-c", script, jvm(), scratch("jdk")));
    const char *recording = record_incident(
        attach_to(target_start(ARGV(LEDGER_ON(scratch("jdk/bin/java"), "-Xshare:off")))), "spoilt");
    const char *notes = ptctl("report", recording).err;

    assert_only_native(recording, "Ledger", "as that version is not known");
    assert_contains(notes, "HotSpot 99");
    cr_assert_eq(count_lines(notes, "Compiler.perfmap"), 1, "%s", notes);
    assert_lacks(notes, scratch("jdk"));
}
