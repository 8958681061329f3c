/* Several processes in one report. They are those of tests/programs/fleet.c. */
#include "tests/support/perfetto.h"
#include "tests/system/verdict.h"

SUITE(incidents);

#define INCIDENT "latest-incident"

typedef struct Fleet {
    Outage outage;
    const char *waiter, *holder, *proxy, *bystander; /* Their pids. */
} Fleet;

static Fleet fleet_start(void) {
    daemon_start_with_hooks(NULL);

    Fleet fleet = {{target_start(ARGV(program("fleet"), scratch("")))}};
    fleet.waiter = child_read_line(fleet.outage.target);
    fleet.holder = child_read_line(fleet.outage.target);
    fleet.proxy = child_read_line(fleet.outage.target);
    fleet.bystander = child_read_line(fleet.outage.target);
    ok(ptctl("attach", "--engine=sample", "--label=app=fleet", fleet.waiter, fleet.holder,
             fleet.proxy, fleet.bystander));
    outage_play(fleet.outage, "warm");
    return fleet;
}

/* Records an incident, and ends the processes. The bystander would go on taking a CPU. */
static void fleet_finish(Fleet fleet) {
    snapshot("--all");
    child_finish(fleet.outage.target);
}

static json_object *listed(const char *option) {
    return json_at(parse_json(ok(ptctl("recordings", "--json", option))), "/recordings");
}

static const char *recording_of(const char *pid) {
    return text_at(json_find(listed("--label=app=fleet"), "pid", pid), "/path");
}

Test(incidents, causes_cross_processes_with_the_titles_of_their_time) {
    static const char *const causes[] = {"mutex", "semaphore", "file_lock", "signal",
                                         "pipe",  "unix",      "tcp"};
    Fleet fleet = fleet_start();

    for (size_t i = 0; i < ELEMENTSOF(causes); i++)
        outage_play(fleet.outage, causes[i]);
    fleet_finish(fleet);

    json_object *report = report_of(INCIDENT);
    for (size_t i = 0; i < ELEMENTSOF(causes); i++) {
        json_object *root =
            root_cause(stall_in(report, fleet.waiter, format("await_%s", causes[i])));

        cr_assert_str_eq(json_to_line(json_at(root, "/pid")), fleet.holder, "%s",
                         json_to_line(root));
        assert_in_stack(root, format("hold_%s", causes[i]));
        cr_assert_str_eq(text_at(root, "/title"), format("fleet: holder %s", causes[i]));
    }
}

Test(incidents, the_first_screen_has_one_finding_for_the_waiter_and_the_holder) {
    Fleet fleet = fleet_start();

    outage_play(fleet.outage, "mutex");
    fleet_finish(fleet);

    const char *screen = incident_screen(ARGV(INCIDENT)), *verdict = strstr(screen, "\n\n");
    assert_contains(screen,
                    format("Incident %s, all 4", text_at(listed("--since=1h"), "/0/incident")));
    assert_contains(verdict,
                    format("Process %s (fleet: waiter idle) and 1 other stalled", fleet.waiter));
    assert_contains(verdict, format("released by process %s (fleet: holder mutex)", fleet.holder));
    assert_contains(verdict, "< hold_mutex");
    assert_lacks(verdict, "bystander");

    screen = incident_screen(ARGV(recording_of(fleet.waiter), recording_of(fleet.proxy)));
    assert_contains(screen,
                    format("process %s (holder), which is not in these recordings", fleet.holder));
    assert_contains(screen, "2 of its 4 recordings");

    json_object *rows = perfetto_query(
        ok(ptctl("decode", INCIDENT, "-o", scratch("all.gz"))),
        "select count(distinct upid) as n from slice join thread_track on track_id = thread_track.id join thread using (utid)");
    cr_assert_eq(int_at(rows, "/0/0/n"), 4);
}

Test(incidents, an_idle_holder_is_named_and_so_is_whom_it_waited_for) {
    Fleet fleet = fleet_start();
    pid_t client = fleet.outage.target->pid;

    outage_play(fleet.outage, "transaction");
    fleet_finish(fleet);

    json_object *root =
        root_cause(stall_in(report_of(INCIDENT), fleet.waiter, "await_transaction"));
    cr_assert_str_eq(json_to_line(json_at(root, "/pid")), fleet.holder);
    cr_assert_str_eq(json_to_line(json_at(root, "/atRest")), "true");
    cr_assert_eq(int_at(root, "/waker/pid"), client, "%s", json_to_line(root));
    assert_contains(incident_screen(ARGV(INCIDENT)), "(fleet: holder idle), which was idle");
}

Test(incidents, a_proxy_at_rest_has_waited_for_the_process_that_stalled) {
    Fleet fleet = fleet_start();

    outage_play(fleet.outage, "request");
    fleet_finish(fleet);

    json_object *wait = stall_in(report_of(INCIDENT), fleet.proxy, "epoll_wait");
    cr_assert_str_eq(json_to_line(json_at(wait, "/atRest")), "true");
    assert_contains(text_at(wait, "/causes/0/object"), "socket:");
    assert_in_stack(root_cause(wait), "answer_proxy");
    assert_contains(incident_screen(ARGV(INCIDENT)),
                    format("Process %s (fleet: proxy idle) waited", fleet.proxy));
}

Test(incidents, a_crash_of_any_process_leads) {
    Fleet fleet = fleet_start();

    outage_play(fleet.outage, "pipe");
    outage_play(fleet.outage, "crash");
    fleet_finish(fleet);

    const char *screen = incident_screen(ARGV(INCIDENT));
    cr_assert(skip_prefix(strstr(screen, "\n\n"), format("\n\nProcess %s (", fleet.holder)), "%s",
              screen);
    assert_contains(screen, "died of SIGSEGV");
    assert_contains(screen, "store_total");
    cr_assert_str_eq(json_to_line(json_at(report_of(INCIDENT), "/crash/pid")), fleet.holder);
}

Test(incidents, recordings_are_found_by_their_incident_and_by_filters) {
    Fleet fleet = fleet_start();
    const char *alone = snapshot(format("proxy-%s", fleet.proxy));

    cr_assert_str_empty(ptctl("report", "latest").err);
    fleet_finish(fleet);

    const char *id = text_at(listed("--since=1 h ago"), "/4/incident");
    assert_contains(ptctl("report", "latest").err, format("'ptctl report %s'", id));
    assert_contains(ok(ptctl("recordings", "--since=1h")), format("  %s  /", id));
    assert_lacks(ok(ptctl("recordings")), id);
    cr_assert_eq(length_at(listed(format("--incident=%s", id)), ""), 4);
    cr_assert_eq(length_at(listed(format("--session=proxy-%s", fleet.proxy)), ""), 2);
    cr_assert_eq(length_at(listed("--label=app=other"), ""), 0);
    cr_assert_eq(length_at(listed("--since=2020-01-01"), ""), 5);
    cr_assert_eq(length_at(listed("--since=2199-01-01 10:00"), ""), 0);
    assert_refused(ptctl("recordings", "--since=yesterday"), 2, "is not a time");
    assert_refused(ptctl("recordings", "--incident=12"), 2, "is not an incident's ID");
    assert_refused(ptctl("report", "0123456789abcdef"), 1, "there is no incident");

    Result both = ptctl("report", "--json", id, alone, id);
    cr_assert_eq(length_at(parse_json(ok(both)), "/processes"), 4);
    assert_contains(both.err, format("%s is left out", alone));

    json_object *chosen = parse_json(ok(ptctl("report", "--json", "--thread=holder, proxy", id)));
    cr_assert_eq(length_at(chosen, "/threads"), 2);
    assert_refused(ptctl("report", "--thread=main", id), 1, "there is no thread named 'main'");

    ok(ptctl("rm", recording_of(fleet.waiter)));
    assert_contains(ptctl("report", id).err, "only 3 of its 4 recordings");
}
