/* The command after a recording, from a daemon that is no service of systemd. */
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "tests/support/puppet.h"

SUITE(after_recording);

/* A daemon that runs this script with these words, and a session called "web". */
static Child *start_with(const char *script, const char *words) {
    write_text(scratch("script"), format("cd '%s'\n%s\n", scratch(""), script));
    cr_assert_eq(mkfifo(scratch("fifo"), 0600), 0);
    daemon_start(format("after-recording = /bin/sh '%s' %s\n", scratch("script"), words));

    Child *puppet = puppet_start();
    attach(puppet, "--name", "web", "--engine", "sample");
    return puppet;
}

static char *await_fifo(void) {
    return ok(run("cat", scratch("fifo")));
}

static const char *failure_after_snapshot(void) {
    Child *watch = watch_start();
    const char *recording = snapshot("web");
    const char *message = text_at(watch_await(watch, "notice"), "/message");

    assert_contains(message, format("after-recording failed for %s: ", recording));
    return message;
}

Test(after_recording, gets_its_words_the_path_and_the_details) {
    Child *puppet =
        start_with("printf '[%s]' \"$@\" \"$PTTRACE_RECORDING\" $PTTRACE_SESSION $PTTRACE_PID "
                   "\"$PTTRACE_REASON\" \"$NOTIFY_SOCKET\" >fifo",
                   "\"two words\"  $HOME * a'|'b \"\"");
    const char *path = snapshot("web", "--reason", "$(slow)\nrequest");

    cr_assert_str_eq(await_fifo(),
                     format("[two words][$HOME][*][a|b][][%s][%s][web][%d][$(slow)\\x0arequest][]",
                            path, path, puppet->pid));
}

Test(after_recording, places_the_path_and_the_name_where_asked) {
    start_with("echo \"$@\" >fifo", "{path} remote:traces/{name} {other}");

    const char *path = snapshot("web");
    cr_assert_str_eq(await_fifo(),
                     format("%s remote:traces/%s {other}", path, path_basename(path)));
}

Test(after_recording, a_failure_is_told_with_the_last_line) {
    start_with("seq 100000; echo 'no such bucket' >&2; exit 3", "");
    assert_contains(failure_after_snapshot(), "it exited with 3: no such bucket");
}

Test(after_recording, a_missing_program_is_told) {
    daemon_start("after-recording = /no/such/program\n");
    attach(puppet_start(), "--name", "web", "--engine", "sample");
    assert_contains(failure_after_snapshot(), "cannot run /no/such/program: No such file");
}

Test(after_recording, the_deadline_kills_its_children_too) {
    start_with("sleep 100 & echo $! >child; wait", "\nafter-recording-timeout = 3s");
    assert_contains(failure_after_snapshot(), "(after-recording-timeout)");

    _cleanup_close_ int pidfd = pidfd_open((pid_t)strtol(read_text(scratch("child")), NULL, 10), 0);
    cr_assert(pidfd < 0 ? errno == ESRCH : poll(&(struct pollfd){pidfd, POLLIN}, 1, 30000) == 1);
}

Test(after_recording, commands_take_turns_and_hold_nothing_up) {
    start_with("echo begin >>log; flock gate true; echo end >>log; exit 1", "");

    Child *gate = target_start(ARGV("flock", scratch("gate"), "sh", "-c", "echo ready; cat"));
    Child *watch = watch_start();
    for (int i = 0; i < 4; i++)
        snapshot("web");
    ok(ptctl("stop", "web"));

    child_finish(gate);
    for (int i = 0; i < 4; i++)
        watch_await(watch, "notice");
    assert_lacks(read_text(scratch("log")), "begin\nbegin\nbegin\n");
}

Test(after_recording, a_bad_line_stops_the_daemon) {
    const char *const cases[][2] = {
        {"after-recording = rclone copy", ":1: after-recording: 'rclone' is not an absolute path"},
        {"after-recording = /bin/echo 'open", ":1: after-recording: the quote ' is not closed"},
        {"after-recording-timeout = 0s", ":1: after-recording-timeout: the duration must be"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        write_text(scratch("bad.conf"), cases[i][0]);
        assert_refused(run(product("pttraced"), "--config", scratch("bad.conf"), "--socket",
                           scratch("socket"), "--store", scratch("store")),
                       1, cases[i][1]);
    }
}
