/*
 * Python's own names in stacks and verdicts, with Debian's stripped interpreter. To try another,
 * set $PTTRACE_PYTHON to its path.
 */
#include <signal.h>

#include "tests/system/runtimes.h"

SUITE(python);

#define LEDGER "tests/programs/ledger.py"
#define IN_THREAD ";Thread._bootstrap;Thread._bootstrap_inner;Thread.run;start.<locals>.named;"

static const char *interpreter(void) {
    return getenv("PTTRACE_PYTHON") ?: "/usr/bin/python3";
}

static Outage ledger_start(void) {
    daemon_start_with_hooks(NULL);
    return attach_to(target_start(ARGV(interpreter(), source_path(LEDGER))));
}

Test(python, a_lock_leads_to_the_slow_path_of_its_holder) {
    Outage outage = ledger_start();

    outage_play(outage, "warm");
    const char *recording = record_incident(outage, "lock");
    const char *screen = first_screen(recording);
    json_object *stall = stall_with(recording, "server", "merge_pages");

    assert_in_stack(stall, "\"serve\",\"read_balance\"");
    assert_in_stack(root_cause(stall), "\"keep\",\"Ledger.compact\",\"merge_pages\"");
    assert_contains(screen, format("read_balance (%s)", place_of(LEDGER, "# the waiting line")));
    assert_contains(screen, format("merge_pages (%s)", place_of(LEDGER, "# the slow line")));
    assert_samples_whole(recording, "keeper", IN_THREAD "keep;Ledger.compact;merge_pages");
    assert_contains(screen, "for a lock");
    assert_contains(ok(ptctl("decode", recording, "--format=folded")),
                    "Ledger.compact;merge_pages");
}

/* Its thread IDs are not the host's. */
static Outage ledger_start_in_container(const char *path) {
    daemon_start_with_hooks(NULL);
    Child *target = target_start(
        ARGV("unshare", "--pid", "--mount-proc", "--kill-child", path, source_path(LEDGER)));
    char *pid = read_text(format("/proc/%d/task/%d/children", target->pid, target->pid));

    return (Outage){target, await_names(ok(ptctl("attach", text_trim(pid), "--engine=sample")))};
}

Test(python, a_wait_for_the_gil_leads_to_the_code_that_held_it_in_a_container) {
    Outage outage = ledger_start_in_container(interpreter());

    outage_play(outage, "warm");
    const char *recording = record_incident(outage, "gil"),
               *screen = incident_screen(ARGV(recording));
    json_object *stall = stall_with(recording, "server", "hoard_interpreter");

    assert_contains(text_at(stall, "/causes/0/object"), "GIL");
    cr_assert_str_eq(thread_name(recording, int_at(root_cause(stall), "/tid")), "keeper");
    assert_in_stack(root_cause(stall), "\"hoard_interpreter\"");
    assert_contains(screen, "for the interpreter's lock (GIL)");
    assert_contains(screen, "hoard_interpreter (ledger.py:");
}

Test(python, native_frames_lie_between_pythons_in_a_shared_library_build) {
    daemon_start_with_hooks(NULL);
    Outage outage = attach_to(target_start(
        ARGV(getenv("PTTRACE_PYTHON") ?: program("shared-python"), source_path(LEDGER))));

    outage_play(outage, "recurse");
    const char *stacks = stacks_of(record_incident(outage, "callback")), *deep = ";<module>";
    for (int depth = 0; depth <= 300; depth++)
        deep = format("%s;recurse", deep);
    assert_contains(stacks, format("%s;merge_pages", deep));

    const char *sort = strstr(stacks, ";<module>;callback;");
    while (sort && !memmem(sort, strcspn(sort, "\n"), "merge_pages", strlen("merge_pages")))
        sort = strstr(sort + 1, ";<module>;callback;");
    cr_assert_not_null(sort, "%.3000s", stacks);
    sort = format("%.*s", (int)strcspn(sort, "\n"), sort);
    assert_contains(strstr(sort, ";ffi_call;") ?: sort, "qsort");
    assert_contains(strstr(sort, "qsort"), ";größe_比较;merge_pages");
}

Test(python, a_thread_that_sleeps_throughout_has_its_frames) {
    Outage outage = ledger_start();

    assert_contains(ok(ptctl("decode", snapshot(outage.session), "--format=folded")),
                    IN_THREAD "serve;");
}

Test(python, freed_code_never_lends_its_name_to_other_code) {
    const char *stacks = stacks_of(record_incident(ledger_start(), "churn"));

    cr_assert_gt(count_lines(stacks, ";called_by_even;"), 5);
    cr_assert_gt(count_lines(stacks, ";called_by_odd;"), 5);
    assert_lacks(stacks, "made_even;called_by_odd");
    assert_lacks(stacks, "made_odd;called_by_even");
}

Test(python, scribbling_spoils_only_its_own_names) {
    Outage vandal = ledger_start();
    Outage neighbour = attach_to(target_start(ARGV(interpreter(), source_path(LEDGER))));
    const char *recording = record_incident(vandal, "scribble"), *stacks = stacks_of(recording);

    assert_contains(stacks, ";<module>;scribble;[frames unknown];merge_pages");
    assert_lacks(stacks, "spoilt");
    cr_assert_null(gap_in(recording, "historyLost"));
    assert_contains(stacks_of(record_incident(neighbour, "spoilt")),
                    ";<module>;spoilt;merge_pages");
}

Test(python, names_go_on_after_an_exec) {
    Outage outage = ledger_start();

    record_incident(outage, "again");
    assert_contains(stacks_of(record_incident(outage, "spoilt")), ";<module>;spoilt;merge_pages");
}

/* The worker has never seen that function, and the process is gone before it could look. */
Test(python, a_crash_has_the_names_of_code_that_had_not_run_before) {
    Outage outage = ledger_start();

    child_write_line(outage.target, "read_nothing");
    cr_assert_eq(child_finish(outage.target).status, 128 + SIGSEGV);

    ok(ptctl("stop", "--snapshot", outage.session));
    const char *recording = await_recording(2);
    assert_in_stack(json_at(report_of(recording), "/crash"),
                    "\"<module>\",\"read_nothing\",\"string_at\"");
    assert_contains(ok(ptctl("report", recording)),
                    format("read_nothing  %s", place_of(LEDGER, "# the fatal line")));
}

Test(python, without_hooks_a_note_says_so) {
    daemon_start(NO_HOOKS);
    Outage outage = attach_to(target_start(ARGV(interpreter(), source_path(LEDGER))));

    assert_only_native(record_incident(outage, "recurse"), "merge_pages", "need the shared hooks");
}

Test(python, an_interpreter_that_could_not_be_read_at_first_is_tried_again) {
    daemon_start_with_hooks(NULL);
    Child *target = target_start(ARGV(interpreter(), source_path(LEDGER)));

    outage_play((Outage){target}, "unload");
    Outage outage = attach_to(target);
    assert_only_native(record_incident(outage, "spoilt"), "merge_pages",
                       "its memory could not be read");

    record_incident(outage, "load");
    const char *recording = record_incident(outage, "spoilt");
    assert_contains(stacks_of(recording), ";<module>;spoilt;merge_pages");
    assert_lacks(json_to_line(manifest_of(recording)), "native frames");
}

/* The copy claims to be 3.99, and is otherwise the same. */
Test(python, an_unknown_version_gets_native_frames_and_a_note) {
    const char *copy = scratch("python3");
    const char *script =
        "import os, struct, sys\n"
        "known, unknown = (struct.pack('Q', v) for v in (sys.hexversion, 0x036300f0))\n"
        "code = open(sys.executable, 'rb').read().replace(known, unknown)\n"
        "open(sys.argv[1], 'wb').write(code); os.chmod(sys.argv[1], 0o755)";

    ok(run("/usr/bin/python3", "-c", script, copy));
    daemon_start_with_hooks(NULL);
    Outage outage = attach_to(target_start(ARGV(copy, source_path(LEDGER))));

    assert_only_native(record_incident(outage, "recurse"), "merge_pages",
                       "Python 3.99.0, as that version is not known: run");
}

/* Flask under gunicorn */

static void shut_down(void *server) {
    kill(((Child *)server)->pid, SIGINT);
    child_finish(server);
}

static Result request(const char *path) {
    return run("curl", "-sf", "--noproxy", "*", "--unix-socket", scratch("app.sock"),
               format("http://storefront%s", path));
}

/* It prints its port, and answers one connection late. */
static const char warehouse_script[] = "import socket, time\n"
                                       "server = socket.create_server(('127.0.0.1', 0))\n"
                                       "print(server.getsockname()[1], flush=True)\n"
                                       "client = server.accept()[0]\n"
                                       "time.sleep(0.7); client.send(b'1'); input()\n";

/* The worker that answers is forked after the attach. */
Test(python, flask_under_gunicorn_has_its_slow_view_and_its_slow_peer_named) {
    daemon_start_with_hooks(NULL);
    Child *warehouse = child_start(ARGV("/usr/bin/python3", "-c", warehouse_script));
    Child *gunicorn = at_teardown(
        shut_down, child_start(ARGV("/usr/bin/python3", "-Bm", "gunicorn", "--preload", "--chdir",
                                    source_path("tests/programs"), "-b",
                                    format("unix:%s", scratch("app.sock")), "storefront:app")));
    const char *port = child_read_line(warehouse), *worker;

    AWAIT(request("/").status == 0);
    const char *first = ok(request("/")),
               *group = await_names(attach(gunicorn, "--children", "--engine=sample"));
    kill((pid_t)strtol(first, NULL, 10), SIGTERM);
    AWAIT(*(worker = request("/").out) && !streq(worker, first));
    ok(request("/?[1-60]"));
    ok(request("/report"));
    ok(request("/?[1-10]"));
    ok(request(format("/stock/%s", port)));
    snapshot(group);

    json_object *report = report_of("latest-incident");
    const char *screen = ok(ptctl("report", "latest-incident"));
    const char *peer = format("tcp 127.0.0.1:%s", port);
    assert_in_stack(stall_in(report, worker, "sales_report"), "\"Flask.dispatch_request\"");
    cr_assert_str_eq(text_at(stall_in(report, worker, "check_stock"), "/causes/0/object"), peer);
    assert_contains(screen, "add_up_orders (storefront.py:");
    assert_contains(screen, "check_stock (storefront.py:");
    assert_contains(screen, peer);
}
