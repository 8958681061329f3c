/* pttraced: holds the sessions, and serves the control socket. */
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "common/options.h"
#include "common/text.h"
#include "daemon/command/runner.h"
#include "daemon/control/server.h"
#include "daemon/group/groups.h"
#include "daemon/restore.h"
#include "daemon/store/expiry.h"

typedef struct Arguments {
    const char *config;
    const char *socket;
    const char *store;
} Arguments;

static const Option options[] = {
    {"config", "FILE", "Read settings from FILE", option_string, offsetof(Arguments, config)},
    {"socket", "PATH", "Listen on PATH", option_string, offsetof(Arguments, socket)},
    {"store", "DIR", "Keep recordings in DIR", option_string, offsetof(Arguments, store)},
    {0},
};

static const Usage usage = {
    .command = "pttraced",
    .summary = "Keep the recent past of processes in rings, and write it out when ptctl asks.\n"
               "Runs in the foreground. Without root, it serves its own user alone.",
    .example = "pttraced --socket ./control.sock --store ./recordings",
    .options = {options},
};

typedef struct Daemon {
    Config config;
    Quota *quota;
    Store store;
    Expiry expiry;
    sd_event *event;
    Sessions sessions;
    TriggerHub triggers;
    Runner runner;
    Groups groups;
    Server server;
    bool stopping;
} Daemon;

static void daemon_clear(Daemon *daemon) {
    jobs_free(daemon->sessions.jobs);
    server_clear(&daemon->server);
    groups_clear(&daemon->groups);
    runner_clear(&daemon->runner);
    trigger_hub_clear(&daemon->triggers);
    sessions_clear(&daemon->sessions);
    spawner_free(daemon->sessions.spawner);
    expiry_clear(&daemon->expiry);
    sd_event_unref(daemon->event);
    store_close(&daemon->store);
    quota_free(daemon->quota);
    config_clear(&daemon->config);
}

static void raise_limit(int resource) {
    struct rlimit limit;

    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Before any thread starts, so that all of them inherit the signal mask. */
static void prepare_process(void) {
    sigset_t handled;

    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGIO);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);

    /* By default glibc would keep the memory of the largest snapshot, in each thread's arena. */
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    mallopt(M_ARENA_MAX, 2);

    umask(0022);
    raise_limit(RLIMIT_NOFILE);
    raise_limit(RLIMIT_MEMLOCK);
}

static int on_signal(_unused_ sd_event_source *source, _unused_ const struct signalfd_siginfo *info,
                     void *context) {
    ((Daemon *)context)->stopping = true;
    return 0;
}

static int on_hang_up(_unused_ sd_event_source *source,
                      _unused_ const struct signalfd_siginfo *info, void *groups) {
    groups_reload(groups);
    return 0;
}

static int start_loop(Daemon *daemon) {
    Sessions *sessions = &daemon->sessions;
    int r = sd_event_new(&daemon->event);

    *sessions =
        (Sessions){daemon->event, &daemon->config, &daemon->store, daemon->quota, .warm_fd = -1};
    if (r >= 0)
        r = sd_event_add_signal(daemon->event, NULL, SIGTERM, on_signal, daemon);
    if (r >= 0)
        r = sd_event_add_signal(daemon->event, NULL, SIGINT, on_signal, daemon);
    if (r >= 0)
        r = sd_event_add_signal(daemon->event, NULL, SIGHUP, on_hang_up, &daemon->groups);
    if (r >= 0)
        r = sd_event_set_watchdog(daemon->event, true);
    if (r >= 0)
        r = jobs_new(daemon->event, daemon->config.worker_timeout_ns, &sessions->jobs);
    if (r >= 0)
        r = sessions_init(sessions);
    if (r >= 0)
        r = runner_init(&daemon->runner, sessions);
    return r < 0 ? r : expiry_start(&daemon->expiry, daemon->event, sessions->jobs, &daemon->store);
}

static int open_store(Daemon *daemon, Error *error) {
    Limits *limits = &daemon->config.limits;

    int r = store_open(daemon->config.store, &daemon->store, error);
    if (r < 0)
        return r;

    limits_complete(limits, daemon->store.fd);
    if (quota_new(limits->resources, &daemon->quota) < 0)
        return error_oom(error);
    return store_load(&daemon->store, daemon->quota, limits->recording_age_ns, error);
}

static int daemon_start(Daemon *daemon, const Arguments *arguments, Error *error) {
    Config *config = &daemon->config;

    int r = config_load(arguments->config, config, error);
    if (r < 0)
        return r;
    if ((arguments->socket && text_assign(&config->socket, arguments->socket) < 0) ||
        (arguments->store && text_assign(&config->store, arguments->store) < 0))
        return error_oom(error);

    r = config_complete(config, error);
    if (r >= 0)
        r = open_store(daemon, error);
    if (r < 0)
        return r;

    r = start_loop(daemon);
    if (r < 0)
        return error_set_errno(error, r, "cannot start the event loop");

    groups_init(&daemon->groups, &daemon->sessions);
    r = spawner_new(config->worker_timeout_ns, &daemon->sessions.spawner, error);
    if (r >= 0)
        r = trigger_hub_init(&daemon->triggers, &daemon->sessions, error);
    if (r >= 0)
        r = server_init(&daemon->server, &daemon->groups, &daemon->triggers, error);
    if (r >= 0)
        r = restore_sessions(&daemon->server, &daemon->groups, error);
    if (r >= 0)
        server_begin_accepting(&daemon->server);
    return r;
}

static int load_run(void *daemon, _unused_ Error *error) {
    histories_load_hooks(((Daemon *)daemon)->sessions.histories);
    return 0;
}

/* systemd passes on no reload before this, so sessions.d is read only now. */
static void load_finish(void *state, _unused_ int result, _unused_ const Error *error) {
    Daemon *daemon = state;

    if (daemon->stopping)
        return;
    groups_reload(&daemon->groups);
    sd_notify(false, "READY=1");
}

/* Snapshots that are under way when the signal comes are still written and answered. */
static int daemon_serve(Daemon *daemon) {
    static const JobType load = {.run = load_run, load_finish};
    int r = 0;

    /* On a slow host the verifier can take longer than the watchdog or a client would wait. */
    job_submit(daemon->sessions.jobs, POOL_FILES, geteuid(), &load, daemon);
    while (r >= 0 && !daemon->stopping)
        r = sd_event_run(daemon->event, UINT64_MAX);

    sd_notify(false, "STOPPING=1");
    server_stop_listening(&daemon->server);
    trigger_hub_stop(&daemon->triggers);
    groups_stop(&daemon->groups);
    runner_stop(&daemon->runner);
    while (r >= 0) {
        sessions_end_all(&daemon->sessions);
        if (jobs_are_idle(daemon->sessions.jobs) && daemon->sessions.unfreed == 0 &&
            prober_is_idle(daemon->triggers.prober))
            break;
        r = sd_event_run(daemon->event, UINT64_MAX);
    }
    return r;
}

static int run(const Arguments *arguments, Error *error) {
    _cleanup_(daemon_clear) Daemon daemon = {.store.fd = -1};

    int r = daemon_start(&daemon, arguments, error);
    if (r < 0)
        return r;

    r = daemon_serve(&daemon);
    return r < 0 ? error_set_errno(error, r, "the event loop failed") : 0;
}

int main(int argc, char **argv) {
    Arguments arguments = {0};
    Error error;

    Operands operands = options_parse(&usage, argc, argv, &arguments);
    if (operands.count > 0)
        return usage_error(&usage, "unexpected argument '%s'", operands.items[0]);

    prepare_process();
    int r = log_open();
    if (r < 0) {
        error_format(&error, r, "cannot start logging");
    } else {
        r = run(&arguments, &error);
        log_close();
    }
    if (r < 0)
        print_note("%s", error.text);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
