/* ptctl tells a daemon that hangs from one that is busy. */
#include <signal.h>
#include <sys/socket.h>

#include "proto/varlink.h"
#include "tests/support/puppet.h"

SUITE(silence);

Test(silence, a_hung_daemon_is_reported_and_given_up) {
    Child *daemon = daemon_start(NULL), *watch = watch_start();

    cr_assert_eq(kill(daemon->pid, SIGSTOP), 0);
    Result result = run("env", "PTTRACE_TIMEOUT=200ms", product("ptctl"), "list");
    cr_assert_eq(kill(daemon->pid, SIGCONT), 0);

    cr_assert_eq(result.status, 1);
    assert_contains(result.err, "does not answer; still waiting");
    assert_contains(result.err, "has been silent for 200");
    attach(puppet_start());
    watch_await(watch, "attached");
    assert_refused(run("env", "PTTRACE_TIMEOUT=soon", product("ptctl"), "list"), 1,
                   "PTTRACE_TIMEOUT");
}

static void reply(int fd, const char *message) {
    cr_assert_gt(send(fd, message, strlen(message) + 1, MSG_NOSIGNAL), 0);
}

static int accept_call(int listener) {
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    char call[KIB];

    cr_assert_gt(read(fd, call, sizeof(call)), 0);
    return fd;
}

/* The test stands in for the daemon, and answers only pings for longer than the timeout. */
Test(silence, a_long_snapshot_is_not_cut_off) {
    _cleanup_close_ int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address;
    Error error;

    cr_assert_eq(unix_address(scratch("socket"), &address, &error), 0);
    cr_assert_eq(
        bind(listener, (struct sockaddr *)&address, sizeof(address)) ?: listen(listener, 1), 0);

    Child *child = child_start(ARGV("env", "PTTRACE_TIMEOUT=2s", product("ptctl"), "snapshot",
                                    "--all", "--socket", scratch("socket")));
    _cleanup_close_ int call = accept_call(listener);
    for (int i = 0; i < 12; i++) {
        _cleanup_close_ int ping = accept_call(listener);

        reply(ping, "{\"parameters\": {}}");
    }
    reply(call, "{\"parameters\": {\"recordings\": [], \"failures\": []}}");
    ok(child_finish(child));
}
