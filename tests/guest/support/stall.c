#include "tests/guest/support/stall.h"

#include <signal.h>
#include <sys/fanotify.h>

#include "common/io.h"

static void remove_file(void *path) {
    unlink(path);
}

static void stall_free(void *stall) {
    stall_end(stall);
    free(stall);
}

Stall *stall_snapshot(const Puppet *puppet, const char *session) {
    const char *map = at_teardown(remove_file, format("/tmp/perf-%d.map", puppet->pid));
    Stall *stall = at_teardown(stall_free, malloc(sizeof(*stall)));
    struct fanotify_event_metadata event;

    *stall = (Stall){fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, O_RDONLY)};
    write_text(map, "1000 10 stalled\n");
    ok(run("chown", ALICE, map));
    cr_assert_eq(fanotify_mark(stall->fd, FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD, map), 0);

    stall->client = child_start(ARGV(AS(ALICE), PTCTL, "snapshot", session));
    cr_assert_eq(read(stall->fd, &event, sizeof(event)), (ssize_t)sizeof(event));
    close(event.fd);
    stall->worker = event.pid;
    return stall;
}

void stall_end(Stall *stall) {
    closep(&stall->fd);
}

bool stall_worker_is_killed(const Stall *stall) {
    _cleanup_free_ char *status = NULL;

    if (read_text_at(AT_FDCWD, format("/proc/%d/status", stall->worker), MIB, &status) < 0)
        return true;
    return !strstr(status, "VmSize") ||
           strtoull(strstr(status, "ShdPnd:") + strlen("ShdPnd:"), NULL, 16) & 1U << (SIGKILL - 1);
}
