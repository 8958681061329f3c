/* The control socket, byte by byte. Every test ends by checking on a session that stood by. */
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/io.h"
#include "proto/varlink.h"
#include "tests/system/peer.h"

#define GET_INFO "{\"method\":\"" SERVICE_INTERFACE ".GetInfo\"}"
#define BYSTANDER WITH("\"session\":\"bystander\"")

enum { CALL_MAX_BYTES = 64 * 1024 };

SUITE(protocol);

static Child *start_with_bystander(void) {
    daemon_start(NULL);
    Child *target = target_start(ARGV(program("stacks")));

    attach(target, "--name", "bystander", "--engine", "sample");
    return target;
}

static void assert_undisturbed(Child *bystander) {
    child_write_line(bystander, "work 30");
    child_read_line(bystander);
    cr_assert_not_null(function_in(report_of(snapshot("bystander")), "work"));
    ok(child_finish(bystander));
}

static void assert_is_info(json_object *reply) {
    cr_assert_str_eq(text_at(reply, "/parameters/product"), "pttraced");
}

static void assert_invalid(json_object *reply, const char *parameter) {
    cr_assert_str_eq(text_at(reply, "/error"), SERVICE_INTERFACE ".InvalidParameter");
    cr_assert_str_eq(text_at(reply, "/parameters/parameter"), parameter);
}

static void assert_turned_away(Peer *peer, const char *why) {
    json_object *reply = hear(peer);

    cr_assert_str_eq(text_at(reply, "/error"), SERVICE_INTERFACE ".InvalidParameter");
    assert_contains(text_at(reply, "/parameters/message"), why);
    cr_assert_eq(fgetc(peer->replies), EOF);
}

static Peer *watch(void) {
    Peer *peer = dial();

    cr_assert_str_eq(text_at(ask(peer, CALL("Watch", MORE)), "/parameters/event"), "watching");
    return peer;
}

static json_object *assert_event(Peer *watcher, const char *event) {
    json_object *reply = hear(watcher);

    cr_assert_str_eq(text_at(reply, "/parameters/event"), event);
    cr_assert(json_object_get_boolean(json_at(reply, "/continues")));
    return json_at(reply, "/parameters");
}

static char *repeat(char c, size_t count) {
    return memset(format("%*s", (int)count, ""), c, count);
}

Test(protocol, pipelined_calls_are_answered_in_order_after_a_half_close) {
    static const char calls[] =
        CALL("Snapshot", BYSTANDER) "\0" CALL("No", "") "\0" CALL("List", "") "\0" GET_INFO;
    Child *bystander = start_with_bystander();
    Peer *peer = dial();

    cr_assert_geq(write_all(peer->fd, calls, sizeof(calls)), 0);
    shutdown(peer->fd, SHUT_WR);
    cr_assert_eq(length_at(hear(peer), "/parameters/recordings"), 1);
    cr_assert_str_eq(text_at(hear(peer), "/error"), SERVICE_INTERFACE ".MethodNotFound");
    cr_assert_eq(int_at(hear(peer), "/parameters/sessions/0/snapshots"), 1);
    assert_is_info(hear(peer));
    cr_assert_eq(fgetc(peer->replies), EOF);
    assert_undisturbed(bystander);
}

Test(protocol, a_client_that_does_not_read_holds_up_only_itself) {
    Child *bystander = start_with_bystander();
    Peer *peer = dial();
    size_t calls = 0;

    while (send(peer->fd, GET_INFO, sizeof(GET_INFO), MSG_DONTWAIT) == sizeof(GET_INFO))
        calls++;
    cr_assert_eq(errno, EAGAIN);
    assert_undisturbed(bystander);
    while (calls-- > 0)
        assert_is_info(hear(peer));
}

Test(protocol, a_call_may_arrive_byte_by_byte) {
    Child *bystander = start_with_bystander();
    Peer *peer = dial();

    for (size_t i = 0; i < sizeof(GET_INFO); i++) {
        cr_assert_eq(write(peer->fd, &GET_INFO[i], 1), 1);
        for (int unread; ioctl(peer->fd, SIOCOUTQ, &unread) == 0 && unread > 0;)
            sched_yield();
        if (i == sizeof(GET_INFO) / 2)
            assert_undisturbed(bystander);
    }
    assert_is_info(hear(peer));
}

Test(protocol, oneway_calls_take_effect_and_get_no_reply) {
    Child *bystander = start_with_bystander();
    Peer *peer = dial();

    say(peer, CALL("Snapshot", BYSTANDER ONEWAY));
    say(peer, CALL("No", ONEWAY));
    say(peer, CALL("Watch", MORE ONEWAY));
    cr_assert_eq(int_at(ask(peer, CALL("List", "")), "/parameters/sessions/0/snapshots"), 1);
    assert_undisturbed(bystander);
}

Test(protocol, oneway_calls_outlive_their_connection) {
    Child *bystander = start_with_bystander();
    Peer *watcher = watch(), *peer = dial();

    say(peer, CALL("Snapshot", BYSTANDER ONEWAY));
    say(peer, CALL("Snapshot", WITH("\"all\":true,\"reason\":\"second\"") ONEWAY));
    hang_up(peer);
    assert_event(watcher, "recording");
    cr_assert_str_eq(text_at(assert_event(watcher, "recording"), "/recording/reason"), "second");
    assert_undisturbed(bystander);
}

Test(protocol, only_watch_streams_and_only_when_asked) {
    Child *bystander = start_with_bystander();
    Peer *watcher = watch(), *peer = dial();

    cr_assert_str_eq(text_at(ask(peer, CALL("Watch", "")), "/error"),
                     SERVICE_INTERFACE ".ExpectedMore");
    json_object *list = ask(peer, CALL("List", MORE));
    cr_assert_eq(length_at(list, "/parameters/sessions"), 1);
    cr_assert_null(json_object_object_get(list, "continues"));

    shutdown(watcher->fd, SHUT_WR);
    assert_undisturbed(bystander);
    assert_event(watcher, "recording");
    assert_event(watcher, "exited");
}

Test(protocol, parameters_may_be_absent_null_or_empty) {
    static const char *const calls[] = {
        CALL("List", ""),
        CALL("List", ",\"parameters\":null"),
        CALL("List", WITH("")),
        CALL("List", ",\"org.example.extension\":1"),
    };
    Child *bystander = start_with_bystander();
    Peer *peer = dial();

    for (size_t i = 0; i < ELEMENTSOF(calls); i++)
        cr_assert_str_eq(text_at(ask(peer, calls[i]), "/parameters/sessions/0/name"), "bystander");
    assert_undisturbed(bystander);
}

Test(protocol, an_unknown_name_is_quoted_in_the_error) {
    static const struct {
        const char *call, *error, *key, *name;
    } cases[] = {
        {CALL("No", ""), "MethodNotFound", "method", CONTROL_INTERFACE ".No"},
        {"{\"method\":\"List\"}", "MethodNotFound", "method", "List"},
        {"{\"method\":\"\xff\\n\"}", "MethodNotFound", "method", "\xef\xbf\xbd\n"},
        {"{\"method\":\"org.example.List\"}", "InterfaceNotFound", "interface", "org.example"},
    };
    Child *bystander = start_with_bystander();
    Peer *peer = dial();

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        json_object *reply = ask(peer, cases[i].call);

        cr_assert_str_eq(text_at(reply, "/error"), format(SERVICE_INTERFACE ".%s", cases[i].error));
        cr_assert_str_eq(text_at(reply, format("/parameters/%s", cases[i].key)), cases[i].name);
    }
    assert_undisturbed(bystander);
}

Test(protocol, a_bad_parameter_is_named_and_the_connection_goes_on) {
    static const struct {
        const char *call, *parameter;
    } cases[] = {
        {CALL("Attach", WITH("\"pid\":\"0\"")), "pid"},
        {CALL("Attach", WITH("\"pid\":4294967296")), "pid"},
        {CALL("Attach", WITH("\"pid\":0,\"bufferBytes\":-1")), "bufferBytes"},
        {CALL("Attach", WITH("\"pid\":0,\"bufferBytes\":99999999999999999999")), "bufferBytes"},
        {CALL("Attach", WITH("\"pid\":0,\"timing\":\"soon\"")), "timing"},
        {CALL("Attach", WITH("\"pid\":0,\"engines\":[null]")), "engines"},
        {CALL("Attach", WITH("\"pid\":0,\"uid\":0")), "uid"},
        {CALL("Attach", WITH("\"pid\":0,\"excludeKernel\":false")), "excludeKernel"},
        {CALL("Stop", ""), "session"},
        {CALL("Stop", WITH("\"pid\":0,\"labels\":{}")), "session"},
        {CALL("Stop", WITH("\"all\":true,\"session\":\"other\"")), "session"},
        {CALL("Stop", WITH("\"all\":true,\"labels\":{\"a\":1}")), "labels"},
        {CALL("Stop", WITH("\"all\":true,\"all: \":true")), "all: "},
        {CALL("Stop", ",\"parameters\":[]"), "parameters"},
        {CALL("Stop", BYSTANDER ",\"upgrade\":true"), "upgrade"},
    };
    Child *bystander = start_with_bystander();
    Peer *peer = dial();

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        assert_invalid(ask(peer, cases[i].call), cases[i].parameter);
    cr_assert_str_eq(text_at(ask(peer, CALL("Attach", "")), "/parameters/message"),
                     "give pid or unit");
    assert_undisturbed(bystander);
}

Test(protocol, a_malformed_message_gets_its_cause_and_a_hang_up) {
    Child *bystander = start_with_bystander();
    const struct {
        const char *message, *why;
    } cases[] = {
        {"", "empty"},
        {"GET / HTTP/1.0", "at byte 0"},
        {"[]", "not one JSON object"},
        {"{\"method\":", "cut short"},
        {"{}", "method: missing"},
        {CALL("Stop", BYSTANDER ",\"more\":1"), "more: expected true or false"},
        {CALL("Stop", BYSTANDER) GET_INFO, "malformed message"},
        {CALL("Stop", BYSTANDER BYSTANDER), "twice"},
        {CALL("Stop", WITH("\"session\":\"bystander\\u0000x\"")), "NUL"},
        {CALL("Stop", WITH("'all':true")), "unexpected character"},
        {CALL("Stop", WITH("\"pid\":NaN")), "unexpected character"},
        {format(CALL("List", WITH("\"a\":%s%s")), repeat('[', 30000), repeat(']', 30000)), "deep"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        Peer *peer = dial();

        say(peer, cases[i].message);
        assert_turned_away(peer, cases[i].why);
    }
    assert_undisturbed(bystander);
}

Test(protocol, a_call_without_its_nul_is_not_carried_out) {
    static const char stop[] = CALL("Stop", BYSTANDER);
    Child *bystander = start_with_bystander();
    Peer *peer = dial();

    cr_assert_geq(write_all(peer->fd, stop, strlen(stop)), 0);
    shutdown(peer->fd, SHUT_WR);
    assert_turned_away(peer, "does not end with a NUL");
    assert_undisturbed(bystander);
}

Test(protocol, a_message_is_refused_at_the_first_byte_over_the_limit) {
    Child *bystander = start_with_bystander();
    Peer *peer = dial();

    assert_is_info(ask(peer, format("%*s", CALL_MAX_BYTES, GET_INFO)));
    cr_assert_geq(write_all(peer->fd, repeat(' ', CALL_MAX_BYTES + 1), CALL_MAX_BYTES + 1), 0);
    assert_turned_away(peer, "over the limit of 64");
    assert_undisturbed(bystander);
}

Test(protocol, a_call_is_finished_though_its_client_vanishes) {
    Child *bystander = start_with_bystander(), *target = target_start(ARGV(program("stacks")));
    Peer *watcher = watch();
    const struct {
        const char *call, *event;
    } steps[] = {
        {format(CALL("Attach", WITH("\"pid\":%d,\"name\":\"left\"")), target->pid), "attached"},
        {CALL("Snapshot", WITH("\"session\":\"left\"")), "recording"},
        {CALL("Stop", WITH("\"session\":\"left\"")), "stopped"},
    };

    for (size_t i = 0; i < ELEMENTSOF(steps); i++) {
        Peer *peer = dial();

        hang_up(watch());
        say(peer, steps[i].call);
        hang_up(peer);
        cr_assert_str_eq(text_at(assert_event(watcher, steps[i].event), "/session/name"), "left");
    }
    ok(child_finish(target));
    assert_undisturbed(bystander);
}

static int64_t count_sessions(Peer *peer) {
    return int_at(ask(peer, CALL("Counters", "")), "/parameters/sessions");
}

/* The daemon reuses the sums of that many sessions for a while. */
Test(protocol, the_count_of_a_hundred_sessions_is_current) {
    enum { SESSIONS = 102 };
    Child *bystander = start_with_bystander();
    Peer *peer = dial();
    pid_t last = 0;

    for (int count = 2; count <= SESSIONS; count++) {
        last = child_start(ARGV("cat"))->pid;
        ask(peer, format(CALL("Attach", WITH("\"pid\":%d,\"engines\":[\"sample\"]")), last));
        cr_assert_eq(count_sessions(peer), count);
    }
    cr_assert_eq(count_sessions(peer), SESSIONS);
    ask(peer, format(CALL("Stop", WITH("\"pid\":%d")), last));
    cr_assert_eq(count_sessions(peer), SESSIONS - 1);
    assert_undisturbed(bystander);
}
