/* ptctl view: a source's timeline in the Perfetto UI. */
#include <inttypes.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/mman.h>

#include "client/ptctl/reading.h"
#include "client/ptctl/view-server.h"
#include "client/source/source.h"
#include "common/io.h"
#include "common/quantity.h"
#include "common/text.h"

#define PUBLIC_UI "https://ui.perfetto.dev/"

typedef struct Settings {
    DecodeOptions decode; /* First, for decode_options. */
    const char *ui;
    uint16_t port;
    bool no_browser;
} Settings;

static int option_port(const char *value, void *member, Error *error) {
    uint64_t port = 0;

    int r = parse_number(value, 0, UINT16_MAX, &port, error);
    *(uint16_t *)member = (uint16_t)port;
    return r;
}

static const Option options[] = {
    {"ui", "DIR|URL", "A copy of the UI (default: $PTTRACE_UI, or ui.perfetto.dev)", option_string,
     offsetof(Settings, ui)},
    {"port", "PORT", "Listen on this port of 127.0.0.1 (default: any free one)", option_port,
     offsetof(Settings, port)},
    {"no-browser", NULL, "Only print the address", option_flag, offsetof(Settings, no_browser)},
    {0},
};

static const Usage usage = {
    .command = "ptctl view",
    .operands = "SOURCE...",
    .summary =
        "Open a recording's timeline in the Perfetto UI. It is served once, on loopback, at a\n"
        "secret address, and goes no further than the browser.\n" SOURCES_HELP,
    .example = "ptctl view latest",
    .options = {options, decode_options},
    .choices = recording_choices,
};

static volatile sig_atomic_t stopped;

static void on_signal(_unused_ int number) {
    stopped = true;
}

static void site_clear(ViewSite *site) {
    closep(&site->listener.fd);
    closep(&site->ui_fd);
    closep(&site->timeline_fd);
}

static const char *variable(const char *name) {
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static int find_ui(ViewSite *site, const char *ui, Error *error) {
    if (skip_prefix(ui, "https://") || skip_prefix(ui, "http://")) {
        site->ui_url = ui;
        return 0;
    }

    site->ui_url = "ui/";
    site->ui_fd = open(ui, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (site->ui_fd < 0 || faccessat(site->ui_fd, "index.html", R_OK, 0) < 0)
        return error_set_errno(error, negative_errno(),
                               "%s is no copy of the Perfetto UI: cannot read its index.html", ui);
    return 0;
}

static int listen_with_secret(ViewSite *site, uint16_t port, Error *error) {
    uint64_t random[2];
    char address[24];

    if (getentropy(random, sizeof(random)) < 0)
        return error_set_errno(error, negative_errno(), "cannot get random bytes");

    snprintf(site->secret, sizeof(site->secret), "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    snprintf(address, sizeof(address), "127.0.0.1:%u", port);
    return listener_open(address, &site->listener, error);
}

static int decode_into_memory(ViewSite *site, const Sources *sources, const DecodeOptions *decode,
                              Error *error) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    _cleanup_(output_clear) Output output = OUTPUT_INIT;

    site->timeline_fd = memfd_create("timeline", MFD_CLOEXEC);
    if (site->timeline_fd < 0)
        return error_set_errno(error, negative_errno(), "cannot hold the timeline");

    int r = sources_open(&sources->paths, decode, &trace, error);
    if (r >= 0)
        r = output_open_fd(&output, site->timeline_fd, "the timeline", gzip_packing(decode), error);
    if (r >= 0)
        r = export_timeline(trace, perfetto_exporter_new, &output, error);
    if (r >= 0)
        print_trace_warnings(trace);
    return r;
}

/* $SSH_CONNECTION is the client's address and port, and then the server's. */
static void print_forward(const char *connection, const char *address) {
    const struct passwd *user = getpwuid(getuid());
    char host[64] = "HOST", ssh_port[8] = "22";

    sscanf(connection, "%*s %*s %63s %7s", host, ssh_port);
    print_note("on your own machine, run this and then open the address below:");
    print_note("  ssh -N -L %s:%s%s%s %s@%s", strrchr(address, ':') + 1, address,
               streq(ssh_port, "22") ? "" : " -p ", streq(ssh_port, "22") ? "" : ssh_port,
               variable("SUDO_USER")
                   ?: user ? user->pw_name
                           : "USER",
               host);
}

static const char *find_browser(void) {
    bool desktop =
        (variable("DISPLAY") || variable("WAYLAND_DISPLAY")) && !variable("SSH_CONNECTION");

    return variable("BROWSER") ?: desktop ? "xdg-open" : NULL;
}

static void remove_redirect(char **path) {
    if (*path)
        unlink(*path);
    free(*path);
}

/* Anyone can read a command line, so the browser gets a private file that leads to the address. */
static int write_redirect(const char *url, char **ret) {
    _cleanup_free_ char *path = text_format("%s/ptctl-view-XXXXXX.html", variable("XDG_RUNTIME_DIR") ?: variable("TMPDIR") ?: "/tmp");
    if (!path)
        return -ENOMEM;

    _cleanup_close_ int fd = mkostemps(path, (int)strlen(".html"), O_CLOEXEC);
    if (fd < 0)
        return negative_errno();

    *ret = TAKE_PTR(path);
    return dprintf(fd, "<!doctype html><meta http-equiv=refresh content='0;url=%s'>\n", url) < 0
               ? negative_errno()
               : 0;
}

/* In a session of its own, so that it outlives Ctrl-C here, and with no hold on our output. */
static int start_browser(const char *browser, char *path) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

    int r = -posix_spawnp(&pid, browser, &actions, &attributes,
                          (char *[]){(char *)browser, path, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r;
}

static int serve(ViewSite *site, const char *browser, Error *error) {
    _cleanup_(remove_redirect) char *redirect = NULL;
    _cleanup_free_ char *url = text_format("http://%s/%s/", site->listener.address, site->secret);
    if (!url)
        return error_oom(error);

    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    signal(SIGHUP, on_signal);

    int r = browser ? write_redirect(url, &redirect) ?: start_browser(browser, redirect) : 0;
    if (r < 0)
        print_note("cannot start %s: %s", browser, strerror(-r));
    if (variable("SSH_CONNECTION"))
        print_forward(variable("SSH_CONNECTION"), site->listener.address);
    else
        print_note("waiting for a browser to open this address:");
    if (puts(url) < 0 || fflush(stdout) != 0)
        return error_set_errno(error, negative_errno(), "cannot write to standard output");
    return view_server_run(site, &stopped, error);
}

static int view(const Sources *sources, const Settings *settings, Error *error) {
    _cleanup_free_ char *resolved = realpath(sources->name, NULL);
    _cleanup_(site_clear) ViewSite site = {.listener.fd = -1,
                                           .title = path_basename(resolved ?: sources->name),
                                           .ui_fd = -1,
                                           .timeline_fd = -1};

    int r = find_ui(&site, settings->ui, error);
    if (r >= 0)
        r = view_server_load(error);
    if (r >= 0)
        r = listen_with_secret(&site, settings->port, error);
    if (r >= 0)
        r = decode_into_memory(&site, sources, &settings->decode, error);
    return r < 0 ? r : serve(&site, settings->no_browser ? NULL : find_browser(), error);
}

int command_view(int argc, char **argv) {
    Settings settings = {.ui = variable("PTTRACE_UI") ?: PUBLIC_UI};
    const Sources *sources = source_operands(&usage, options_parse(&usage, argc, argv, &settings));
    Error error;

    survive_failed_writes();
    return conclude(view(sources, &settings, &error), &error);
}
