#include "tests/guest/support/unit.h"

#include <signal.h>

#define PREFORK "/opt/tests/prefork"

static void remove_service(void *name) {
    run("systemctl", "stop", name);
    run("systemctl", "reset-failed", name);
    unlink(format("/run/systemd/system/%s.service", (char *)name));
}

pid_t restart(const char *name) {
    systemctl("restart", name);

    pid_t pid = (pid_t)strtol(unit_property(name, "MainPID"), NULL, 10);
    AWAIT(strstr(read_text(format("/proc/%d/wchan", pid)), "sigtimedwait"));
    return pid;
}

void define_service(const char *name, const char *lines) {
    write_text(format("/run/systemd/system/%s.service", name),
               format("[Unit]\nDefaultDependencies=no\nOnFailure=pttrace-snapshot@%%n.service\n"
                      "[Service]\nType=exec\nExecStart=" PREFORK "\n%s\n",
                      lines));
    at_teardown(remove_service, format("%s", name));
}

pid_t start_service(const char *name, const char *lines) {
    define_service(name, lines);
    return restart(name);
}

json_object *sessions(void) {
    return json_at(parse_json(ok(ptctl("list", "--json"))), "/sessions");
}

json_object *session_of(pid_t pid) {
    return json_find(sessions(), "pid", format("%d", pid));
}

pid_t add_worker(pid_t parent) {
    const char *children = format("/proc/%d/task/%d/children", parent, parent);

    AWAIT(!*read_text(children));
    cr_assert_eq(kill(parent, SIGUSR1), 0);
    AWAIT(*read_text(children));

    pid_t worker = (pid_t)strtol(read_text(children), NULL, 10);
    AWAIT(session_of(worker));
    return worker;
}

json_object *recording_of(pid_t pid) {
    return json_find(json_at(parse_json(ok(ptctl("recordings", "--json"))), "/recordings"), "pid",
                     format("%d", pid));
}

void assert_trigger_fires(pid_t pid) {
    AWAIT(kill(pid, SIGUSR2) == 0 && recording_of(pid));
    assert_contains(text_at(recording_of(pid), "/reason"), "handle_request");
}

void assert_trigger_lasts(const char *name, pid_t main_pid) {
    assert_trigger_fires(add_worker(main_pid));

    systemctl("restart", "pttraced");
    AWAIT(session_of(main_pid));
    assert_trigger_fires(main_pid);
    assert_trigger_fires(restart(name));
}
