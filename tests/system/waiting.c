#include "tests/system/waiting.h"

#include <sys/stat.h>

Child *daemon_start_with_hooks(const char *configuration) {
    if (geteuid() != 0)
        cr_skip_test("needs root, for the shared hooks");

    Child *daemon = daemon_start(configuration);
    const char *doctor = ptctl("doctor").out;
    if (strstr(doctor, "host's PID namespace"))
        cr_skip_test("the shared hooks need the host's PID namespace");
    assert_contains(doctor, "shared hooks, with no perf event");
    return daemon;
}

/* They alone among its grandchildren have an epoll descriptor. */
char *history_workers(const Child *daemon) {
    return text_trim(
        ok(run("sh", "-c",
               "for spawner in $(cat /proc/$0/task/*/children); do"
               "  for pid in $(cat /proc/$spawner/task/*/children); do"
               "    if ls -l /proc/$pid/fd 2>&1 | grep -q eventpoll; then echo $pid; fi;"
               "  done; "
               "done",
               format("%d", daemon->pid))));
}

static bool has_function(json_object *wait, const char *function) {
    return strstr(json_to_line(json_at(wait, "/stack")), format("\"%s\"", function));
}

json_object *long_wait_in(json_object *report, const char *function) {
    json_object *waits = json_at(report, "/longWaits");

    for (size_t i = 0; i < json_object_array_length(waits); i++)
        if (has_function(json_object_array_get_idx(waits, i), function))
            return json_object_array_get_idx(waits, i);
    return NULL;
}

size_t count_long_waits(json_object *report, const char *function) {
    json_object *waits = json_at(report, "/longWaits");
    size_t count = 0;

    for (size_t i = 0; i < json_object_array_length(waits); i++)
        count += has_function(json_object_array_get_idx(waits, i), function);
    return count;
}

json_object *gap_in(const char *recording, const char *kind) {
    return json_find(json_at(manifest_of(recording), "/gaps"), "kind", kind);
}

const char *pass_through_fifo(Child *reader, Child *writer) {
    static unsigned made;
    const char *path = scratch(format("fifo-%u", made++));

    cr_assert(mkfifo(path, 0) == 0 && chmod(path, 0666) == 0);
    child_write_line(reader, format("read %s", path));
    cr_assert_str_eq(child_read_line(reader), "open");
    AWAIT(skip_prefix(read_text(format("/proc/%d/syscall", reader->pid)), "0 0x3 "));
    perform(writer, "stall 110");
    cr_assert_gt(perform(writer, format("write %s", path)), 0);
    child_read_line(reader);
    return path;
}
