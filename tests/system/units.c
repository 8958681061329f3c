/* As much of units and sessions.d as needs no systemd. The guest has the rest. */
#include <signal.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "tests/support/daemon.h"

SUITE(units);

static void write_drop_in(const char *name, const char *text) {
    mkdir(scratch("sessions.d"), 0755);
    write_text(format("%s/%s", scratch("sessions.d"), name), text);
}

/* Returns the whole log. */
static const char *await_log(const Child *daemon, const char *text) {
    _cleanup_close_ int fd = inotify_init1(IN_CLOEXEC);
    char events[KIB];

    cr_assert_geq(inotify_add_watch(fd, daemon->err_path, IN_MODIFY), 0);
    while (!strstr(read_text(daemon->err_path), text))
        cr_assert_gt(read(fd, events, sizeof(events)), 0);
    return read_text(daemon->err_path);
}

static const char *reload(const Child *daemon, const char *outcome) {
    cr_assert_eq(kill(daemon->pid, SIGHUP), 0);
    return await_log(daemon, outcome);
}

Test(units, bad_names_are_refused) {
    daemon_start(NULL);
    assert_refused(ptctl("attach", "--unit", "web", "1"), 2, "--unit goes without a pid");
    assert_refused(ptctl("attach", "--unit", "../web"), 1, "'../web' is not the name of a unit");
    assert_refused(ptctl("attach", "--unit", ""), 1, "'' is not the name of a unit");
    assert_refused(ptctl("attach", "--unit", "web.timer"), 1, "neither a service nor a scope");
    assert_refused(ptctl("attach", "--unit", "web@.service"), 1, "is a template");
    assert_refused(ptctl("attach", "--unit", "pttrace-absent"), 1,
                   access("/run/systemd/system", F_OK) == 0 ? "has no processes"
                                                            : "does not run systemd");
    assert_refused(ptctl("stop", "--unit", "pttrace-absent"), 1, "no session records the unit");
}

Test(units, bad_drop_ins_are_reported_by_file_and_line) {
    write_drop_in("a.conf", "unit = pttrace-absent\n\nbufer = 1M\n");
    write_drop_in("b.conf", "engine = sample\n");
    write_drop_in("c.conf", "unit = pttrace-absent\nuser = no-such-user\n");
    write_drop_in("d.conf", "unit = pttrace-absent\non-exit = perhaps\n");
    write_drop_in("e.conf", "unit = pttrace-absent\non-slow = handle\n");
    write_drop_in("f.conf", "unit = pttrace-absent\n");
    write_drop_in("g.conf", "unit = pttrace-absent.service\n");
    write_drop_in("h.conf.bak", "nonsense");
    write_drop_in(".#i.conf", "nonsense");

    const char *log = await_log(daemon_start(NULL), "1 started, 0 ended, 0 kept, 6 refused");
    assert_contains(log, "a.conf:3: unknown key 'bufer'");
    assert_contains(log, "b.conf: it needs a line 'unit = NAME'");
    assert_contains(log, "c.conf:2: user: there is no user 'no-such-user'");
    assert_contains(log, "d.conf:2: on-exit: 'perhaps' is not yes or no");
    assert_contains(log, "e.conf:2: on-slow: ");
    assert_contains(log, "g.conf: pttrace-absent.service is already being recorded");
}

Test(units, reload_tells_a_change_from_another_spelling) {
    Child *daemon = daemon_start(NULL);

    write_drop_in("web.conf", "unit = pttrace-absent\nname = web\non-exit = yes\nbuffer = 1M\n");
    reload(daemon, "1 started, 0 ended, 0 kept, 0 refused");

    write_drop_in("web.conf", "\ufeff[Session]\r\n  Unit = \"pttrace-absent.service\"\r\n"
                              "Name=web # ours\r\nOnExit = TRUE\r\nbuffer = 1024 KiB");
    reload(daemon, "0 started, 0 ended, 1 kept, 0 refused");

    write_drop_in("web.conf", "unit pttrace-absent\n");
    reload(daemon, "0 started, 0 ended, 1 kept, 1 refused");

    write_drop_in("web.conf", "unit = pttrace-absent\nname = web\non-exit = no\nbuffer = 1M\n");
    reload(daemon, "1 started, 1 ended, 0 kept, 0 refused");

    unlink(scratch("sessions.d/web.conf"));
    reload(daemon, "0 started, 1 ended, 0 kept, 0 refused");
    assert_refused(ptctl("stop", "web"), 1, "no session named 'web'");
}

Test(units, what_others_can_change_is_ignored) {
    write_drop_in("web.conf", "unit = pttrace-absent\n");
    cr_assert_eq(chmod(scratch("sessions.d"), 0777), 0);

    Child *daemon = daemon_start(NULL);
    await_log(daemon, "sessions.d is ignored, as other users can change it");

    cr_assert_eq(chmod(scratch("sessions.d"), 0755), 0);
    cr_assert_eq(chmod(scratch("sessions.d/web.conf"), 0666), 0);
    assert_contains(reload(daemon, "0 started, 0 ended, 0 kept, 1 refused"), "web.conf is ignored");

    cr_assert_eq(chmod(scratch("sessions.d/web.conf"), 0644), 0);
    reload(daemon, "1 started");
}

Test(units, a_unit_that_is_only_awaited_can_be_stopped) {
    write_drop_in("web.conf", "unit = pttrace-absent\n");
    await_log(daemon_start(NULL), "1 started");

    json_object *reply = parse_json(ok(ptctl("stop", "--unit", "pttrace-absent", "--json")));
    cr_assert_str_eq(text_at(reply, "/sessions/0"), "pttrace-absent");
    assert_refused(ptctl("stop", "--unit", "pttrace-absent"), 1, "no session records the unit");
}

Test(units, the_shipped_example_is_sound_with_every_line_in_use) {
    write_drop_in("example.conf", ok(run("sed", "-e", "s/^#\\([a-z]\\)/\\1/", "-e", "/^user /d",
                                         "-e", "s/^unit = .*/unit = pttrace-absent/",
                                         source_path("etc/sessions.d/example.conf"))));
    assert_contains(await_log(daemon_start(NULL), " refused"), "1 started");
}
