#include "tests/support/daemon.h"

#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/io.h"

static void require_perf_events(void) {
    int64_t paranoid = 0;

    read_number_at(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", 10, &paranoid);
    if (geteuid() != 0 && paranoid > 2)
        cr_skip_test("needs root, as kernel.perf_event_paranoid is above 2");
}

static int lock(const char *path, int operation) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    cr_assert_eq(flock(fd, operation), 0, "cannot lock %s: %s", path, strerror(errno));
    return fd;
}

/* Held until the test ends. The lock on the program keeps later tests behind one that waits. */
static void share_host(int operation) {
    static bool has_share;

    if (TAKE(has_share, true))
        return;

    int queue_fd = lock("/proc/self/exe", LOCK_EX);
    lock(build_path(""), operation);
    close(queue_fd);
}

void exclude_other_daemons(void) {
    share_host(LOCK_EX);
}

static int open_notify_socket(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    unlink(path);
    cr_assert_eq(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    return fd;
}

static void await_ready(Child *daemon, int notify_fd) {
    struct pollfd fds[] = {{.fd = notify_fd, .events = POLLIN}, {.fd = fileno(daemon->out)}};

    for (char message[256] = ""; !strstr(message, "READY=1");) {
        cr_assert_gt(poll(fds, ELEMENTSOF(fds), -1), 0);
        cr_assert(fds[0].revents, "pttraced did not start:\n%s", read_text(daemon->err_path));
        memset(message, 0, sizeof(message));
        cr_assert_gt(recv(notify_fd, message, sizeof(message) - 1, 0), 0);
    }
}

static void stop_daemon(void *object) {
    Child *daemon = object;

    if (daemon->pid <= 0)
        return;
    kill(daemon->pid, SIGTERM);

    Result result = child_finish(daemon);
    cr_expect_eq(result.status, 0, "pttraced ended with %d:\n%s", result.status, result.err);
}

static Child *launch(const char *path) {
    return child_start(ARGV("env", format("NOTIFY_SOCKET=%s", scratch("notify")), path, "--config",
                            scratch("pttraced.conf"), "--socket", scratch("control.sock"),
                            "--store", scratch("store")));
}

Child *daemon_launch(void) {
    return launch(product("pttraced"));
}

Child *daemon_start(const char *configuration) {
    return daemon_start_from(product("pttraced"), configuration);
}

Child *daemon_start_from(const char *path, const char *configuration) {
    require_perf_events();
    share_host(LOCK_SH);

    _cleanup_close_ int notify_fd = open_notify_socket(scratch("notify"));
    write_text(scratch("pttraced.conf"), configuration ?: "");
    setenv("PTTRACE_SOCKET", scratch("control.sock"), 1);

    Child *daemon = launch(path);
    await_ready(daemon, notify_fd);
    return at_teardown(stop_daemon, daemon);
}

Child *target_start(const char *const *argv) {
    Child *target = child_start(argv);
    const char *line = child_read_line(target);

    cr_assert_str_eq(line, "ready");
    return target;
}

json_object *manifest_of(const char *recording) {
    return parse_json(read_text(format("%s/manifest.json", recording)));
}

json_object *report_of(const char *source) {
    return parse_json(ok(ptctl("report", "--json", source)));
}

json_object *events_of(const char *source) {
    return parse_json_lines(ok(ptctl("decode", source, "--format", "events", "-o", "-")));
}

json_object *function_in(json_object *report, const char *name) {
    return json_find(json_at(report, "/functions"), "name", name);
}
