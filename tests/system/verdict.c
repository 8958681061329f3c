#include "tests/system/verdict.h"

Outage outage_start(const char *path, const char *const *options) {
    Outage outage = {target_start(ARGV(path, scratch("")))};
    const char *argv[16] = {product("ptctl"), "attach", format("%d", outage.target->pid)};

    for (size_t i = 0; options[i]; i++)
        argv[i + 3] = options[i];
    outage.session = ok(run_argv(argv));
    outage_play(outage, "warm");
    return outage;
}

void outage_play(Outage outage, const char *incident) {
    child_write_line(outage.target, incident);
    cr_assert_str_eq(child_read_line(outage.target), "done");
}

const char *outage_finish(Outage outage) {
    const char *recording = snapshot(outage.session);

    child_finish(outage.target);
    return recording;
}

const char *incident_screen(const char *const *arguments) {
    enum { LINES = 24, COLUMNS = 100 };
    const char *argv[16] = {product("ptctl"), "report"};

    for (size_t i = 0; arguments[i]; i++)
        argv[i + 2] = arguments[i];

    char *report = ok(run_argv(argv)), *end = report;
    for (size_t lines = 0, length; lines < LINES && *end; end += length + (end[length] != '\0')) {
        length = strcspn(end, "\n");
        lines += 1 + (length ? (length - 1) / COLUMNS : 0);
    }
    *end = '\0';
    return report;
}

static bool has_lacked_a_cpu(const char *recording, const char *thread) {
    json_object *stalls = json_at(report_of(recording), "/stalls");

    for (size_t i = 0; i < json_object_array_length(stalls); i++) {
        json_object *stall = json_object_array_get_idx(stalls, i);

        if (streq(thread_name(recording, int_at(stall, "/tid")), thread) &&
            json_find(json_at(stall, "/causes"), "state", "runnable"))
            return true;
    }
    return false;
}

const char *first_screen(const char *recording) {
    const char *screen = incident_screen(ARGV(recording));

    /* A busy machine can stall the bystander too. That is a finding of its own, after the lead. */
    const char *checked = screen, *others = strstr(screen, "\nSeparately, ");
    if (others && strstr(others, "bystander") && has_lacked_a_cpu(recording, "bystander"))
        checked = format("%.*s", (int)(others - screen), screen);
    assert_lacks(checked, "bystander");
    return screen;
}

json_object *stall_in(json_object *report, const char *pid, const char *function) {
    json_object *stalls = json_at(report, "/stalls");

    for (size_t i = 0; i < json_object_array_length(stalls); i++) {
        json_object *stall = json_object_array_get_idx(stalls, i);

        if (streq(json_to_line(json_at(stall, "/pid")), pid) &&
            strstr(json_to_line(json_at(stall, "/stack")), format("\"%s\"", function)))
            return stall;
    }
    cr_assert_fail("%s has not stalled in %s: %.3000s", pid, function, json_to_line(stalls));
    return NULL;
}

const char *thread_name(const char *recording, int64_t tid) {
    return text_at(
        json_find(json_at(manifest_of(recording), "/threads"), "tid", format("%jd", tid)), "/name");
}

json_object *stall_with(const char *recording, const char *thread, const char *word) {
    json_object *stalls = json_at(report_of(recording), "/stalls");

    for (size_t i = 0; i < json_object_array_length(stalls); i++) {
        json_object *stall = json_object_array_get_idx(stalls, i);

        if (streq(thread_name(recording, int_at(stall, "/tid")), thread) &&
            strstr(json_to_line(stall), word))
            return stall;
    }
    cr_assert_fail("no %s has a stall with \"%s\": %.3000s", thread, word, json_to_line(stalls));
    return NULL;
}

json_object *stall_of(const char *recording, const char *thread) {
    return stall_with(recording, thread, "");
}

json_object *root_cause(json_object *stall) {
    return json_at(stall, format("/causes/%zu", length_at(stall, "/causes") - 1));
}

void assert_in_stack(json_object *holder, const char *function) {
    assert_contains(json_to_line(json_at(holder, "/stack")), function);
}

const char *await_recording(size_t count) {
    json_object *list;

    AWAIT(length_at(list = parse_json(ok(ptctl("recordings", "--json"))), "/recordings") >= count);
    return text_at(list, format("/recordings/%zu/path", length_at(list, "/recordings") - 1));
}

const char *record_ending(const char *path, const char *engine, const char *ending) {
    Child *target = target_start(ARGV(path));
    const char *session = attach(target, "--engine", engine);

    child_write_line(target, ending);
    child_finish(target);
    return ok(ptctl("stop", "--snapshot", session));
}

void assert_mutex_explained(const char *recording) {
    json_object *stall = stall_with(recording, "server", "compact_ledger");
    const char *screen = first_screen(recording);

    cr_assert_gt(int_at(stall, "/durationNs"), 500 * (int64_t)NS_PER_MS);
    assert_in_stack(stall, "read_balance");
    cr_assert_str_eq(thread_name(recording, int_at(root_cause(stall), "/tid")), "keeper");
    assert_contains(screen, "read_balance");
    assert_contains(screen, "keeper");
    assert_contains(screen, "compact_ledger");
}

void assert_segv_explained(const char *recording) {
    json_object *crash = json_at(report_of(recording), "/crash");
    const char *screen = first_screen(recording);

    cr_assert_str_eq(thread_name(recording, int_at(crash, "/tid")), "victim");
    cr_assert_str_eq(text_at(crash, "/address"), "0x10");
    assert_in_stack(crash, "store_total");
    assert_contains(screen, "SIGSEGV");
    assert_contains(screen, "store_total");
    assert_contains(screen, "crashes.c:");
}
