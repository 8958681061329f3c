/* --format pprof, as Go's own pprof reads it. */
#include "tests/system/pt-truth.h"
#include "tests/system/sampling.h"

SUITE(pprof);

#define profile_of(...) ok(ptctl("decode", "-o", scratch("profile.pprof"), __VA_ARGS__))
#define go_pprof(...) ok(run("go", "tool", "pprof", __VA_ARGS__))
#define top(...) go_pprof("-top", "-unit=ns", "-nodefraction=0", "-nodecount=100000", __VA_ARGS__)

typedef struct Row {
    int64_t flat, cumulative;
} Row;

/* Zeros for a name that is not there. */
static Row row_of(const char *table, const char *name) {
    const char *line = strstr(format("%s\n", table), format("%%  %s\n", name));
    Row row = {0};

    if (!line)
        return row;
    while (line[-1] != '\n')
        line--;
    row.flat = strtoll(line, NULL, 10);
    row.cumulative = strtoll(strchr(strchr(line, '%') + 1, '%') + 1, NULL, 10);
    return row;
}

static int64_t total_of(const char *table) {
    return strtoll(strstr(table, "% of ") + strlen("% of "), NULL, 10);
}

static bool has_one_function_named(json_object *functions, const char *name) {
    size_t count = 0;

    for (size_t i = 0; i < json_object_array_length(functions); i++)
        count += streq(json_object_get_string(
                           json_object_object_get(json_object_array_get_idx(functions, i), "name")),
                       name);
    return count == 1;
}

/* To the nanosecond. pprof adds up functions of one name, which the report keeps apart. */
static void assert_agrees_with_report(const char *source, const char *profile) {
    json_object *report = report_of(source), *functions = json_at(report, "/functions");
    const char *cpu = top(profile), *wait = top("-sample_index=wait", profile);
    int64_t off_cpu_ns = 0;
    size_t checked = 0;

    assert_contains(cpu, "Type: cpu");
    cr_assert_eq(total_of(cpu), int_at(report, "/engines/0/cpuNs"), "%s", cpu);
    for (size_t i = 0; i < length_at(report, "/threads"); i++)
        off_cpu_ns += int_at(report, format("/threads/%zu/offCpuNs", i));
    cr_assert_eq(total_of(wait), off_cpu_ns, "%s", wait);

    for (size_t i = 0; i < json_object_array_length(functions); i++) {
        json_object *function = json_object_array_get_idx(functions, i);
        const char *name = text_at(function, "/name");
        int64_t waited_ns = int_at(function, "/offCpuNs");

        if (!has_one_function_named(functions, name))
            continue;
        cr_assert_eq(row_of(cpu, name).flat, int_at(function, "/selfNs"), "%s in %s", name, cpu);
        cr_assert_eq(row_of(cpu, name).cumulative,
                     int_at(function, "/totalNs") - waited_ns - int_at(function, "/unknownNs"),
                     "%s in %s", name, cpu);
        cr_assert_eq(row_of(wait, name).cumulative, waited_ns, "%s in %s", name, wait);
        checked++;
    }
    cr_assert_gt(checked, 3);
}

Test(pprof, top_agrees_with_the_report_of_samples_and_waits) {
    daemon_start(NULL);
    Child *target = target_start(ARGV(program("stacks")));
    const char *session = attach(target, "--engine=sample");

    perform(target, "work 100");
    perform(target, "nap 20");
    const char *recording = snapshot(session), *profile = profile_of(recording);
    assert_agrees_with_report(recording, profile);
    cr_assert_gt(total_of(top("-sample_index=wait", profile)), 0);

    const char *raw = go_pprof("-raw", profile);
    const char *build_id =
        ok(run("sh", "-c", "readelf -n \"$0\" | sed -n 's/.*Build ID: //p'", program("stacks")));
    assert_contains(raw, format("%s %s [FN][FL][LN][IN]", program("stacks"), build_id));
    assert_contains(raw, format("pid:[%d]", target->pid));
    assert_contains(raw, "process:[stacks] state:[blocked] thread:[stacks]");
    assert_contains(raw, "/stacks.c:");
    assert_contains(raw, "\nTime: 2");
    assert_contains(top(profile), "File: stacks\n");
}

Test(pprof, top_agrees_with_the_report_of_every_call_and_labels_choose_a_thread) {
    Truth *truth = generate("--interrupts=3000", program("branches"), "threads");
    const char *recording = format("%s/recording", truth->directory),
               *profile = profile_of(recording);
    json_object *thread = json_at(report_of(recording), "/threads/1");

    assert_agrees_with_report(recording, profile);
    assert_contains(top(format("-tagfocus=tid=%jd", int_at(thread, "/tid")), profile),
                    format("accounting for %jdns", int_at(thread, "/cpuNs")));
}
