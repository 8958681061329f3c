/* The rules of pttrace-alerts, and its other settings. */
#include "tests/system/webhook.h"

SUITE(alerts_rules);

Test(alerts_rules, the_first_rule_that_matches_selects_the_sessions) {
    Receiver receiver = start_with_session("\ufeff[Rule jobs]\r\n"
                                           "  Match = team = \"pay\"\r\n"
                                           "  match = alertname=Stuck\r\n"
                                           "  label = service={job}\r\n"
                                           "[rule rest]\r\n"
                                           "session = {app}-1\r\n");

    attach(puppet_start(), "--name", "db-1");
    deliver(receiver, alert("1", "'team': 'pay', 'job': 'shop', 'app': 'db'"));
    await_outcome(receiver, "snapshot", 1);
    cr_assert_eq(snapshots_of("web"), 1);

    deliver(receiver, alert("2", "'team': 'ops', 'job': 'shop', 'app': 'db'"));
    deliver(receiver, alert("3", "'team': 'pay', 'app': 'db'"));
    await_outcome(receiver, "unmatched", 1);
    cr_assert_eq(snapshots_of("db-1"), 1);
    cr_assert_eq(snapshots_of("web"), 1);
}

Test(alerts_rules, cgroups_and_containers_select_by_label_and_by_rule) {
    Receiver receiver = start_with_session("[rule by-cgroup]\nmatch = by=cgroup\ncgroup = {id}\n"
                                           "[rule by-container]\nmatch = by=container\n"
                                           "session = web\ncontainer = {id}\n");
    const char *own = ok(run("sed", "-n", "s/^0:://p", "/proc/self/cgroup"));

    deliver(receiver, alert("1", format("'cgroup': '%s'", own)));
    deliver(receiver, alert("2", format("'by': 'cgroup', 'id': '%s'", own)));
    await_outcome(receiver, "snapshot", 2);

    deliver(receiver, alert("3", "'by': 'cgroup', 'id': '/elsewhere', 'session': 'web'"));
    deliver(receiver, alert("4", "'by': 'container', 'id': '0123456789abcdef'"));
    deliver(receiver, alert("5", "'container': 'nginx'"));
    await_outcome(receiver, "unmatched", 3);

    deliver(receiver, alert("6", "'by': 'container', 'id': 'nginx'"));
    await_outcome(receiver, "failed", 1);
    cr_assert(logged(receiver, "'nginx' is not"));
    cr_assert_eq(snapshots_of("web"), 2);
}

Test(alerts_rules, a_match_may_list_several_labels) {
    Receiver receiver =
        start_with_session("[rule list]\nmatch = a=b, c = \"d, e=f\",g=h,i,\nsession = web\n");

    deliver(receiver, alert("1", "'a': 'b', 'c': 'd, e=f'"));
    await_outcome(receiver, "unmatched", 1);
    deliver(receiver, alert("2", "'a': 'b', 'c': 'd, e=f', 'g': 'h,i'"));
    await_outcome(receiver, "snapshot", 1);
}

Test(alerts_rules, a_rule_arms_for_a_time_and_may_snapshot_too) {
    if (geteuid() != 0)
        cr_skip_test("needs root, for probes");

    Receiver receiver = start_with_session("[rule typo]\nmatch = a=b\non-call = spin_in_mian\n"
                                           "[rule both]\non-call = spin_in_main\nfor = 300ms\n"
                                           "snapshot = yes\n");
    Child *watch = watch_start();

    deliver(receiver, alert("1", "'session': 'web'"));
    await_outcome(receiver, "armed", 1);
    cr_assert_eq(snapshots_of("web"), 1);
    assert_contains(text_at(watch_await(watch, "notice"), "/message"), "spin_in_main is disarmed");

    deliver(receiver, alert("2", "'session': 'web', 'a': 'b'"));
    await_outcome(receiver, "failed", 1);
}

Test(alerts_rules, bad_settings_are_named) {
    static const struct {
        const char *text, *complaint;
    } cases[] = {
        {"\nlistne = 1\n", "alerts.conf:2: unknown key 'listne'"},
        {"[rules]\nmatch = a=b\n", "[rule NAME]"},
        {"[rule a]\nmatch = a\n", "KEY=VALUE"},
        {"[rule a]\nmatch = a=~b.*\n", "exact"},
        {"[rule a]\nmatch = a=b, c!=d\n", "alerts.conf:2: match: in 'a=b, c!=d'"},
        {"[rule a]\nmatch = a=b and c=d\n", "with commas between them"},
        {"[rule a]\nmatch = a==b\n", "exact"},
        {"[rule a]\nmatch = a='b'\n", "double quotes"},
        {"[rule a]\nmatch = a=b, a=c\n", "given twice"},
        {"[rule a]\nunit = {job\n", "braces"},
        {"[rule a]\non-slow = work\n", "alerts.conf:2: on-slow"},
        {"[rule a]\non-call = f\nfor = 0\n", "above 0"},
        {"[rule a]\nfor = 1min\n", "nothing to arm"},
        {"[rule a]\nunit = a\n[rule b]\nunit = b\n[rule a]\nunit = c\n", "two rules"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        assert_refused(run_argv(receiver_command(cases[i].text)), 1, cases[i].complaint);

    const char *taken = skip_prefix(receiver_start(NULL).url, "http://");
    for (const char *const *address = ARGV(taken, "127.0.0.1:65536", "127.0.0.1"); *address;
         address++)
        assert_refused(run(product("pttrace-alerts"), "--token-file", scratch("token"), "--config",
                           "/dev/null", "--listen", *address),
                       1, "cannot listen on");
}
