#include "tests/guest/support/guest.h"

#include <signal.h>

#include "tests/rigs/guest/fakept.h"

static void stop_sessions(_unused_ void *unused) {
    unsetenv("PTTRACE_SOCKET");
    run(PTCTL, "stop", "--all");
}

void guest_setup(void) {
    if (access(FAKEPT_DEVICE, F_OK) < 0) {
        fputs("These tests change the system, so they run only in the guest.\n", stderr);
        abort();
    }
    setenv("PTTRACE_BIN_DIR", BIN_DIR, 1);
    setenv("PTTRACE_TIMEOUT", "2min",
           1); /* Emulated, a daemon that restores sessions is slow to start. */
    at_teardown(stop_sessions, scratch(""));
}

char *unit_property(const char *unit, const char *name) {
    return systemctl("show", "--value", "--property", name, unit);
}

typedef struct Setting {
    const char *path;
    const char *value;
} Setting;

static void restore(void *object) {
    _cleanup_free_ Setting *setting = object;

    write_text(setting->path, setting->value);
}

void set_for_test(const char *path, const char *value) {
    Setting old = {path, read_text(path)};

    *(Setting *)at_teardown(restore, malloc(sizeof(old))) = old;
    write_text(path, value);
}

char *snapshot_as(const char *user, const char *which) {
    return ok(ptctl_as(user, "snapshot", which));
}

json_object *events_as(const char *user, const char *recording) {
    return parse_json_lines(
        ok(ptctl_as(user, "decode", recording, "--format", "events", "-o", "-")));
}

void assert_calls(json_object *events, pid_t tid, const char *expected) {
    char *names = format("%s", "");

    for (size_t i = 0; i < json_object_array_length(events); i++) {
        json_object *event = json_object_array_get_idx(events, i);

        if (int_at(event, "/tid") == tid && streq(text_at(event, "/kind"), "call"))
            names = format("%s%s%s", names, *names ? " " : "", text_at(event, "/name"));
    }
    cr_assert_str_eq(names, expected, "thread %d called \"%s\", not \"%s\":\n%.4000s", tid, names,
                     expected, json_to_line(events));
}

Bytes ring_in(const char *recording, pid_t tid) {
    return read_file(format("%s/threads/%d/auxdata.bin", recording, tid));
}

pid_t daemon_pid(void) {
    systemctl("start", "pttraced.service");
    return (pid_t)strtol(unit_property("pttraced.service", "MainPID"), NULL, 10);
}

void resume(void *pid) {
    kill((pid_t)strtol(pid, NULL, 10), SIGCONT);
}

/* Until resume() is given the result, or the test ends. */
void *suspend(pid_t pid) {
    cr_assert_gt(pid, 1);
    cr_assert_eq(kill(pid, SIGSTOP), 0);
    AWAIT(strstr(read_text(format("/proc/%d/status", pid)), "State:\tT"));
    return at_teardown(resume, format("%d", pid));
}
