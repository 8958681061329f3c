/* ptctl view: its server, and the Perfetto UI behind it in a real browser. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/support/browser.h"
#include "tests/support/daemon.h"
#include "tests/support/perfetto.h"
#include "tests/system/pt-truth.h"

static void leave_the_desktop(void) {
    for (const char *const *name = ARGV("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "SSH_CONNECTION",
                                        "SUDO_USER", "PTTRACE_UI");
         *name; name++)
        unsetenv(*name);
}

TestSuite(view, .init = leave_the_desktop, .fini = support_teardown, .timeout = TEST_TIMEOUT_S);

typedef struct Viewer {
    const char *recording;
    Child *child;
    const char *url;
    const char *server; /* HOST:PORT */
} Viewer;

static Viewer viewer_start(const char *ui) {
    Viewer viewer = {format("%s/recording", generate(program("branches"), "threads")->directory)};

    viewer.child = child_start(ARGV(product("ptctl"), "view", viewer.recording, "--ui", ui));
    viewer.url = child_read_line(viewer.child);
    cr_assert(skip_prefix(viewer.url, "http://127.0.0.1:"), "%s", viewer.url);

    const char *server = skip_prefix(viewer.url, "http://");
    viewer.server = format("%.*s", (int)strcspn(server, "/"), server);
    return viewer;
}

static const char *stand_in_ui(void) {
    cr_assert_eq(mkdir(scratch("ui"), 0700), 0);
    write_text(scratch("ui/index.html"), "the UI");
    return scratch("ui");
}

/* The body is left in scratch("body"). */
#define assert_status(status, ...)                                                                 \
    cr_assert_str_eq(ok(run("curl", "-s", "--noproxy", "*", "--path-as-is", "-o", scratch("body"), \
                            "-w", "%{http_code}", __VA_ARGS__)),                                   \
                     status)

Test(view, serves_only_at_the_secret_address_and_only_once) {
    Viewer viewer = viewer_start(stand_in_ui());
    const char *timeline = format("%stimeline", viewer.url);
    char *near_miss = format("%s", viewer.url);

    cr_assert_eq(strlen(viewer.url), strlen("http:////") + strlen(viewer.server) + 32);
    near_miss[strlen(near_miss) - 2] = 'x';
    assert_status("404", format("%stimeline", near_miss));
    assert_status("404", format("http://%s/timeline", viewer.server));
    assert_status("403", timeline, "-H", "Host: example.org");
    assert_status("403", timeline, "-H", "Host: localhost.example.org");
    assert_status("405", timeline, "--head");

    write_text(scratch("outside"), "private");
    assert_status("404", format("%sui/../outside", viewer.url));
    assert_status("404", format("%sui/%s", viewer.url, scratch("outside")));
    assert_status("200", format("%sui/", viewer.url), "-H", "Host: localhost:8080");
    cr_assert_str_eq(read_text(scratch("body")), "the UI");

    assert_status("200", timeline);
    ok(run("cmp", scratch("body"),
           ok(ptctl("decode", viewer.recording, "-o", scratch("decoded")))));
    assert_status("410", timeline);
    kill(viewer.child->pid, SIGINT);
    ok(child_finish(viewer.child));
}

Test(view, over_ssh_it_prints_the_forward_and_opens_no_browser) {
    setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.7 2222", true);
    setenv("DISPLAY", "none", true);
    setenv("SUDO_USER", "alice", true);
    Viewer viewer = viewer_start(stand_in_ui());
    const char *port = strchr(viewer.server, ':') + 1;

    assert_refused(ptctl("view", viewer.recording, "--port", port), 1, "Address already in use");
    assert_refused(ptctl("view", viewer.recording, "--ui", scratch("")), 1,
                   "no copy of the Perfetto UI");
    kill(viewer.child->pid, SIGINT);

    Result result = child_finish(viewer.child);
    cr_assert_eq(result.status, 1);
    assert_contains(result.err,
                    format("ssh -N -L %s:%s -p 2222 alice@192.0.2.7\n", port, viewer.server));
    assert_contains(result.err, "stopped before a browser fetched");
    assert_lacks(result.err, "xdg-open");
}

Test(view, other_commands_do_not_load_the_http_library) {
    const char *libraries = ok(run("ldd", product("ptctl")));

    assert_lacks(libraries, "microhttpd");
    assert_lacks(libraries, "gnutls");
}

/* Opens the tracks, and once they are drawn asks the UI's own trace processor what it was given. */
static void assert_ui_shows(const Viewer *viewer, const char *name, const char *url,
                            const char *ui_server) {
    json_object *slices = browse(
        name, "light", url,
        "if (document.querySelector('.track-group-panel'))"
        "Object.values(globals.state.trackGroups).filter(group => group.collapsed).forEach("
        "group => globals.dispatch(Actions.toggleTrackGroupCollapsed({groupKey: group.key})));"
        "document.querySelector('.track') && !document.querySelector('.progress-anim') && "
        "[...globals.engines.values()][0].query('select count(*) as n from slice')"
        ".then(result => Number(result.firstRow({n: 0}).n))",
        (const char *[]){viewer->server, ui_server});

    json_object *expected =
        perfetto_query(ok(ptctl("decode", viewer->recording, "-o", scratch("decoded"))),
                       "select count(*) as n from slice");
    cr_assert_eq(json_object_get_int64(slices), int_at(expected, "/0/0/n"));
    ok(child_finish(viewer->child));
}

Test(view, a_browser_is_led_to_a_local_copy_of_the_ui) {
    const char *ui = perfetto_rig();
    struct stat status;

    write_text(scratch("open"), format("#!/bin/sh\nln -s \"$1\" %s\n", scratch("opened.html")));
    cr_assert_eq(chmod(scratch("open"), 0700), 0);
    setenv("BROWSER", scratch("open"), true);
    setenv("XDG_RUNTIME_DIR", scratch(""), true);

    Viewer viewer = viewer_start(ui);
    AWAIT(stat(scratch("opened.html"), &status) == 0);
    cr_assert_eq(status.st_mode & ACCESSPERMS, 0600);
    assert_ui_shows(&viewer, "view-local", format("file://%s", scratch("opened.html")), NULL);
    cr_assert_neq(access(scratch("opened.html"), F_OK), 0);
}

/* As with ui.perfetto.dev. */
Test(view, a_ui_of_another_origin_gets_the_timeline) {
    Child *host = child_start(ARGV("python3", "-u", "-m", "http.server", "0", "--bind", "127.0.0.1",
                                   "--directory", perfetto_rig()));
    const char *server =
        format("127.0.0.1:%ld",
               strtol(strstr(child_read_line(host), "port ") + strlen("port "), NULL, 10));
    Viewer viewer = viewer_start(format("http://%s/", server));

    assert_ui_shows(&viewer, "view-hosted", viewer.url, server);
}
