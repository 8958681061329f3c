/* The daemon's configuration, socket and store. */
#include <sys/stat.h>

#include "tests/support/puppet.h"

SUITE(start_up);

static Result start_with(const char *socket, const char *store) {
    return run(product("pttraced"), "--config", scratch("other.conf"), "--socket", socket,
               "--store", store);
}

static void assert_bad_config(const char *text, const char *complaint) {
    write_text(scratch("other.conf"), text);
    assert_refused(start_with(scratch("sock"), scratch("store")), 1,
                   format("%s:%s", scratch("other.conf"), complaint));
}

Test(start_up, a_bad_line_is_told_with_its_place) {
    assert_bad_config("# fine\n\nbufer = 4M\n", "3: unknown key 'bufer'");
    assert_bad_config("buffer = 4M\r\ngrace-period = soon\r\n", "2: grace-period: 'soon' is not");
    assert_bad_config("buffer 4M\nbufer = 1\n", "1: expected 'key = value'");
    assert_bad_config("buffer = 2G\n", "1: buffer: 2 GiB is over the limit");
    assert_bad_config("[client]\nbuffer = 1M\n", "2: unknown section");
    assert_bad_config("[daemon\nbuffer = 1M\n", "1: expected 'key = value'");

    write_file(scratch("other.conf"), "\xff\xfe#\0\n\0", 6);
    assert_refused(start_with(scratch("sock"), scratch("store")), 1, "save it as UTF-8");
    cr_assert_eq(unlink(scratch("other.conf")), 0);
    assert_refused(start_with(scratch("sock"), scratch("store")), 1, "No such file");
}

Test(start_up, a_file_as_people_save_it_is_understood) {
    daemon_start(
        "\ufeff; notes\r\n[Daemon]\r\n  Grace_Period = 1 MIN\r\n\tBUFFER=\"256 kib\"  # small");
    const char *session = attach(puppet_start(), "--engine", "sample");

    cr_assert_eq(int_at(manifest_of(snapshot(session)), "/sample/bufferBytes"), 256 * KIB);
}

Test(start_up, the_shipped_file_works_with_every_line_uncommented) {
    daemon_start(ok(run("sed", "-E", "/socket-group|alerts-user/d; s/^#([a-z-]+ = )/\\1/",
                        source_path("etc/pttraced.conf"))));
    assert_contains(read_text(scratch("pttraced.conf")), "\nbuffer = 4M");
    attach(puppet_start());
}

Test(start_up, two_daemons_share_neither_socket_nor_store) {
    daemon_start(NULL);
    write_text(scratch("other.conf"), "");
    assert_refused(start_with(scratch("control.sock"), scratch("other")), 1, "already listens");
    assert_refused(start_with(scratch("other.sock"), scratch("store")), 1, "another pttraced");
    assert_refused(start_with(scratch("other.conf"), scratch("other")), 1, "is not a socket");
    ok(ptctl("list"));
}

Test(start_up, what_a_killed_daemon_left_unfinished_is_removed) {
    const char *draft = scratch(format("store/%u/.draft-7", geteuid()));

    umask(0022);
    ok(run("mkdir", "-p", format("%s/threads", draft)));
    daemon_start(NULL);
    cr_assert_neq(access(draft, F_OK), 0);
}

Test(start_up, an_inherited_socket_is_served) {
    setenv("PTTRACE_SOCKET", scratch("inherited.sock"), true);
    write_text(scratch("other.conf"), "");
    Child *daemon = child_start(
        ARGV("sh", "-c", "exec \"$@\" 2>&1", "sh", "systemd-socket-activate", "--listen",
             scratch("inherited.sock"), product("pttraced"), "--config", scratch("other.conf"),
             "--socket", scratch("unused.sock"), "--store", scratch("store")));

    assert_contains(child_read_line(daemon), "Listening on");
    cr_assert_str_eq(ok(ptctl("list", "--json")), "{\"sessions\":[]}");
}
