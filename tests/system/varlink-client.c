/* The daemon as an independent Varlink client finds it, which holds every reply against the IDL. */
#include "proto/control.h"
#include "tests/support/daemon.h"

SUITE(varlink_client);

#define client(...)                                                                          \
    ok(run(build_path("tests/rigs/varlink-client/varlink-client"), getenv("PTTRACE_SOCKET"), \
           __VA_ARGS__))

Test(varlink_client, records_a_process) {
    daemon_start(NULL);
    Child *target = target_start(ARGV(program("stacks")));
    json_object *replies = parse_json_lines(client("drive", format("%d", target->pid)));
    const char *recording = text_at(replies, "/3/recordings/0/path");

    cr_assert_str_eq(text_at(replies, "/0/event"), "watching");
    cr_assert_eq(int_at(replies, "/1/session/pid"), target->pid);
    cr_assert_str_eq(text_at(replies, "/2/event"), "attached");
    cr_assert_str_eq(text_at(manifest_of(recording), "/reason"), "asked");
    cr_assert_str_eq(text_at(replies, "/4/recording/path"), recording);
    cr_assert_eq(int_at(replies, "/5/sessions/0/snapshots"), 1);
    cr_assert_str_eq(text_at(replies, "/6/sessions/0"), "from-go");
    cr_assert_str_eq(text_at(replies, "/7/event"), "stopped");
    cr_assert_str_eq(text_at(replies, "/8/recordings/0/labels/client"), "go");
    cr_assert_str_eq(text_at(replies, "/9/store"), scratch("store"));
    cr_assert_eq(length_at(parse_json(ok(ptctl("list", "--json"))), "/sessions"), 0);
}

Test(varlink_client, every_declared_parameter_is_accepted_and_checked) {
    daemon_start(NULL);
    const char *methods = client("probe");

    assert_contains(methods, "org.varlink.service.GetInterfaceDescription");
    assert_contains(methods, "io.pttrace.control.Attach");
}

static void assert_declared(const char *method, const Schema *parameters) {
    char *declaration = strstr(format("%s", control_description), format("method %s(", method));

    cr_assert_not_null(declaration);
    *strstr(declaration, "->") = '\0';
    for (const Field *field = parameters->fields; field->name; field++)
        assert_contains(declaration, format("\n  %s: ", field->name));
}

/* The other direction, which no client can see. */
Test(varlink_client, every_accepted_parameter_is_declared) {
    assert_declared("Attach", &attach_request_schema);
    assert_declared("Snapshot", &snapshot_request_schema);
    assert_declared("Stop", &stop_request_schema);
}
