#include "tests/system/receiver.h"

#include <signal.h>

const char *const *receiver_command(const char *configuration) {
    const char *const *argv =
        ARGV(product("pttrace-alerts"), "--token-file", scratch("token"), "--listen", "127.0.0.1:0",
             "--socket", scratch("control.sock"), "--config", scratch("alerts.conf"));
    const char **copy = at_teardown(free, calloc(16, sizeof(*copy)));

    if (access(scratch("token"), F_OK) < 0)
        write_text(scratch("token"), TOKEN "\n");
    write_text(scratch("alerts.conf"), configuration ?: "");
    for (size_t i = 0; argv[i]; i++)
        copy[i] = argv[i];
    return copy;
}

const char *receiver_stop(Child *child) {
    kill(child->pid, SIGTERM);

    Result result = child_finish(child);
    cr_expect_eq(result.status, 0, "pttrace-alerts ended with %d:\n%s", result.status, result.err);
    return result.err;
}

static void stop_receiver(void *child) {
    receiver_stop(child);
}

Receiver receiver_start(const char *configuration) {
    Child *child = child_start(receiver_command(configuration));
    const char *url = skip_prefix(child_read_line(child), "listening on ");

    cr_assert_not_null(url);
    return (Receiver){at_teardown(stop_receiver, child), url};
}

void start_web_session(void) {
    daemon_start(NULL);
    attach(puppet_start(), "--name", "web", "--label", "service=shop");
}

int64_t snapshots_of(const char *session) {
    return int_at(session_named(session), "/snapshots");
}

char *requote(const char *text) {
    char *copy = format("%s", text);

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

int receiver_request(Receiver receiver, const char *path, const char *const *options) {
    const char *argv[32] = {"curl", "-q", "--noproxy", "*", "-w", "%{http_code}", "-o"};
    size_t count = 7;

    argv[count++] = scratch("answer");
    argv[count++] = format("%s%s", receiver.url, path);
    while (*options)
        argv[count++] = *options++;
    return (int)strtol(run_argv(argv).out, NULL, 10);
}

int post(Receiver receiver, const char *body) {
    write_text(scratch("body"), body);
    return request(receiver, "/alerts", AUTHORIZED, "--data-binary",
                   format("@%s", scratch("body")));
}

int64_t metric(Receiver receiver, const char *name) {
    cr_assert_eq(request(receiver, "/metrics"), 200);

    const char *page = read_text(scratch("answer")), *start = format("\n%s ", name);
    assert_contains(page, start);
    return strtoll(strstr(page, start) + strlen(start), NULL, 10);
}

void await_outcome(Receiver receiver, const char *outcome, int64_t count) {
    const char *name = format("pttrace_alerts_total{outcome=\"%s\"}", outcome);

    AWAIT(metric(receiver, name) >= count);
    cr_assert_eq(metric(receiver, name), count, "%s is not %d:\n%s%.2000s", outcome, (int)count,
                 read_text(scratch("answer")), read_text(receiver.child->err_path));
}
