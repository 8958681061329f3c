/* ptctl report and diff, on a program with planted faults. */
#include <pty.h>
#include <signal.h>
#include <sys/wait.h>

#include "tests/system/sampling.h"
#include "tests/system/triggering.h"

SUITE(report);

enum { FAULT_NS = 400000000 };

#define record(engine, fault, ...)                                                                \
    strsep(&(char *){ok(                                                                          \
               ptctl("run", "--engine", engine, ##__VA_ARGS__, "--", program("orders"), fault))}, \
           "\n")

static void start_with_probes(void) {
    if (geteuid() != 0)
        cr_skip_test("probes need root");
    daemon_start(NULL);
}

static json_object *row_of(json_object *report, const char *list, const char *name) {
    json_object *row = json_find(json_at(report, list), "name", name);

    cr_assert(row, "no %s in %s", name, json_to_line(json_at(report, list)));
    return row;
}

Test(report, leads_with_the_slow_call_beside_a_typical_one) {
    start_with_probes();
    const char *recording = record("trail", "wait", "--on-slow", "serve_order:300ms");
    json_object *report = report_of(recording);

    cr_assert_str_eq(text_at(report, "/offendingCall/0/name"), "serve_order");
    cr_assert_str_eq(text_at(report, "/offendingCall/1/name"), "charge_card");
    cr_assert_geq(int_at(report, "/offendingCall/1/offCpuNs"), FAULT_NS - FAULT_NS / 10);
    cr_assert_str_eq(text_at(report, "/typicalCall/0/name"), "serve_order");
    cr_assert_lt(int_at(report, "/typicalCall/0/totalNs"), FAULT_NS / 2);
    cr_assert_eq(int_at(row_of(report, "/typicalCall", "check_stock"), "/calls"), 1);

    const char *text = ok(ptctl("report", recording));
    assert_contains(text, "Called by main");
    cr_assert_lt(strstr(text, "TYPICAL"), strstr(text, "SELF"), "%s", text);
}

Test(report, shows_the_slow_call_from_samples_too) {
    start_with_probes();
    const char *recording = record("sample", "spin", "--on-slow", "serve_order:300ms");

    cr_assert_str_eq(text_at(report_of(recording), "/offendingCall/1/name"), "check_stock");
    assert_contains(ok(ptctl("report", recording)), "estimated from samples\n");
    assert_lacks(ok(ptctl("report", recording)), "TYPICAL");
}

Test(report, shows_the_last_call_before_a_death) {
    daemon_start(NULL);
    Child *watch = watch_start(), *target = target_start(ARGV(program("orders"), "crash", "wait"));

    attach(target, "--engine", "trail", "--on-exit");
    cr_assert_eq(child_finish(target).status, 128 + SIGKILL);
    assert_contains(
        ok(ptctl("report", text_at(watch_await(watch, "recording"), "/recording/path"))),
        "\n  charge_card < serve_order"); /* main() follows if a sample has shown it. */
}

Test(report, gives_percentiles_the_slowest_calls_and_the_tree) {
    daemon_start(NULL);
    const char *recording = record("trail", "spin");
    json_object *report = parse_json(ok(ptctl("report", "--json", "--tree", recording)));
    json_object *function = function_in(report, "check_stock"),
                *row = row_of(report, "/tree", "check_stock");

    cr_assert_lt(int_at(function, "/p50Ns"), FAULT_NS / 2);
    cr_assert_eq(int_at(function, "/p99Ns"), int_at(function, "/maxNs"));
    cr_assert_geq(int_at(function, "/maxNs"), FAULT_NS);
    cr_assert_str_eq(json_to_line(json_at(report, "/slowest/0/stack")),
                     "[\"main\",\"serve_order\",\"check_stock\"]");
    cr_assert_eq(int_at(row, "/depth"), 2);
    cr_assert_eq(int_at(row, "/calls"), 21);
    cr_assert_eq(int_at(row, "/totalNs"), int_at(function, "/totalNs"));
    assert_contains(ok(ptctl("report", "--tree", recording)), " 21      check_stock");
}

Test(report, shows_a_go_programs_work_and_not_its_idle_threads) {
    start_with_probes();
    Child *watch = watch_start(), *target = target_start(ARGV(program("incidents-go")));

    /* With a shorter threshold, on a busy machine it would count as hung before its sleep. */
    attach(target, "--engine=sample", "--frequency=999", "--on-slow=main.hashing:2s");
    puppet_do(target, "hashing 2000");
    const char *recording = text_at(watch_await(watch, "recording"), "/recording/path");
    const char *text = ok(ptctl("report", recording));

    assert_stacks(stacks_of(recording), "sha256.block", ";main.hashing;", 5);
    assert_contains(text, "Its goroutine was parked");
    /* The callee comes first, unless a sample has fallen in the caller alone. */
    cr_assert(strstr(text, " -  main.hashing") < strstr(text, " -  main.serve") ||
                  figure_of(report_of(recording), "main.serve", "/totalNs") >
                      figure_of(report_of(recording), "main.hashing", "/totalNs"),
              "%s", text);
    assert_contains(text, "[blocked] runtime.schedule (idle)\n");
    assert_lacks(text, "runtime.futexsleep < runtime.notesleep < runtime.stopm");

    const char *tree = strstr(ok(ptctl("report", "--tree", recording)), "CALL TREE");
    assert_contains(tree, "main.hashing");
    cr_assert_lt(strstr(tree, "main.hashing"), strstr(tree, "runtime.schedule"), "%s", tree);
}

static char *on_terminal(unsigned short columns, const char *const *argv) {
    _cleanup_(array_clear) Buffer text = {0};
    int terminal, status;

    pid_t pid = forkpty(&terminal, NULL, NULL, &(struct winsize){24, columns});
    if (pid == 0) {
        execvp(argv[0], (char *const *)argv);
        _exit(EXIT_FAILURE);
    }
    char piece[256];
    for (ssize_t n; (n = read(terminal, piece, sizeof(piece))) > 0;)
        cr_assert_eq(buffer_append(&text, piece, (size_t)n), 0);
    close(terminal);
    waitpid(pid, &status, 0);
    cr_assert_eq(status, 0);
    return format("%.*s", (int)text.count, text.items);
}

Test(report, fits_the_terminal_and_is_coloured_only_there) {
    daemon_start(NULL);
    const char *session =
        attach(target_start(ARGV(program("orders"), "", "wait")), "--engine", "sample");
    const char *recording = snapshot(session, "--reason", format("\033[2J%0200d end", 0));

    assert_lacks(ok(ptctl("report", recording)), "\033");
    char *coloured = on_terminal(
        80, ARGV("env", "-u", "NO_COLOR", "TERM=xterm", product("ptctl"), "report", recording));
    assert_contains(coloured, "\033[1m");
    assert_lacks(coloured, "\033[2J");

    for (unsigned short columns = 40; columns <= 100; columns += 30) {
        char *text = on_terminal(columns, ARGV("env", "NO_COLOR=1", "TERM=xterm", product("ptctl"),
                                               "report", recording));

        assert_lacks(text, "\033[1m");
        assert_contains(text, "end\r\n");
        for (const char *line; (line = strtok_r(text, "\r\n", &text));)
            cr_assert_leq(strlen(line), columns, "%s", line);
    }
}

static void assert_diff_finds(const char *engine, const char *fault, const char *culprit) {
    const char *good = record(engine, "none"), *bad = record(engine, fault);
    const char *text = ok(ptctl("diff", good, "latest", "--top", "1"));

    assert_contains(text, format("  %s\n", culprit));
    cr_assert_str_eq(
        text_at(parse_json(ok(ptctl("diff", bad, good, "--json"))), "/functions/0/name"), culprit);
}

Test(report, diff_puts_a_planted_slowdown_first) {
    daemon_start(NULL);
    assert_diff_finds("trail", "spin", "check_stock");
    assert_diff_finds("trail", "wait", "charge_card");
    assert_diff_finds("sample", "spin", "check_stock");
    assert_diff_finds("sample", "wait", "charge_card");
}

Test(report, diff_orders_mere_callers_by_their_total) {
    daemon_start(NULL);
    const char *good = record("sample", "none"), *bad = record("sample", "wait");
    json_object *diff = parse_json(ok(ptctl("diff", good, bad, "--json")));
    int64_t last_ns = INT64_MAX;

    for (size_t i = 0; i < length_at(diff, "/functions"); i++) {
        json_object *row = json_at(diff, format("/functions/%zu", i));
        int64_t change_ns = llabs(int_at(row, "/after/totalNs") - int_at(row, "/before/totalNs"));

        if (int_at(row, "/after/selfNs") != int_at(row, "/before/selfNs") ||
            int_at(row, "/after/waitedNs") != int_at(row, "/before/waitedNs"))
            continue;
        cr_assert_leq(change_ns, last_ns, "%s", json_to_line(diff));
        last_ns = change_ns;
    }
    cr_assert_lt(last_ns, INT64_MAX);
}

Test(report, points_from_an_idle_parent_to_its_children) {
    daemon_start(NULL);
    Child *parent = target_start(ARGV("sh", "-c", "(echo ready; read line); :"));
    const char *text = ok(ptctl("report", snapshot(attach(parent, "--engine", "sample"))));

    assert_contains(text, "If child processes do the work, attach to them.");
}

Test(report, diff_counts_calls) {
    daemon_start(NULL);
    const char *once = record("trail", "none"), *twice = record("trail", "twice");
    json_object *row =
        row_of(parse_json(ok(ptctl("diff", once, twice, "--json"))), "/functions", "charge_card");

    cr_assert_eq(int_at(row, "/before/calls"), 21);
    cr_assert_eq(int_at(row, "/after/calls"), 42);
    assert_contains(ok(ptctl("diff", once, twice)), " +21 ");
    assert_refused(ptctl("diff", once), 2, "name two recordings");
    assert_refused(ptctl("diff", once, scratch("absent")), 1, "No such file");
}
