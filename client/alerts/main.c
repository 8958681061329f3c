/* pttrace-alerts: turns a monitoring system's alerts into snapshots and armed triggers. */
#include <signal.h>
#include <systemd/sd-daemon.h>

#include "client/alerts/http.h"
#include "common/clock.h"
#include "common/options.h"
#include "common/text.h"

typedef struct Arguments {
    const char *config;
    const char *token_file;
    const char *listen;
    const char *socket;
    const char *tls_cert;
    const char *tls_key;
} Arguments;

static const Option options[] = {
    {"token-file", "FILE", "Demand the bearer token in FILE for alerts", option_string,
     offsetof(Arguments, token_file)},
    {"listen", "ADDRESS:PORT", "Listen there, not on 127.0.0.1:9779; port 0 takes a free one",
     option_string, offsetof(Arguments, listen)},
    {"socket", "PATH", "Reach pttraced at PATH", option_string, offsetof(Arguments, socket)},
    {"config", "FILE", "Read settings and rules from FILE", option_string,
     offsetof(Arguments, config)},
    {"tls-cert", "FILE", "Serve TLS with this PEM certificate chain", option_string,
     offsetof(Arguments, tls_cert)},
    {"tls-key", "FILE", "The certificate's PEM key", option_string, offsetof(Arguments, tls_key)},
    {0},
};

static const Usage usage = {
    .command = "pttrace-alerts",
    .summary =
        "Snapshot sessions, or arm their triggers, when Alertmanager or Grafana posts to\n"
        "/alerts. Serves /metrics for Prometheus. Runs in the foreground, and prints its URL.",
    .example = "pttrace-alerts --token-file ./token --listen 127.0.0.1:9779",
    .options = {options},
};

static int override(char **setting, const char *argument) {
    return argument ? text_assign(setting, argument) : 0;
}

static int configure(const Arguments *arguments, AlertsConfig *config, Error *error) {
    int r = alerts_config_load(arguments->config, config, error);

    if (r >= 0 && (override(&config->token_file, arguments->token_file) < 0 ||
                   override(&config->listen, arguments->listen) < 0 ||
                   override(&config->socket, arguments->socket) < 0 ||
                   override(&config->tls_cert, arguments->tls_cert) < 0 ||
                   override(&config->tls_key, arguments->tls_key) < 0))
        return error_oom(error);
    return r;
}

static void announce(const Http *http) {
    if (!http->listener.loopback && !http->key)
        print_note("without --tls-cert, the token crosses the network in the clear");
    printf("listening on %s://%s\n", http->key ? "https" : "http", http->listener.address);
    fflush(stdout);
    sd_notify(false, "READY=1");
}

/* The main thread's work, until one of these signals comes. */
static void enforce_deadlines(Http *http, const sigset_t *stop) {
    struct timespec wait;

    do
        wait = timespec_of(connections_expire(&http->connections));
    while (sigtimedwait(stop, NULL, &wait) < 0);
}

static int serve(const AlertsConfig *config, Error *error) {
    Dispatcher *dispatcher;
    Http http = {0};
    sigset_t stop;

    /* Before any thread starts, so that all of them inherit the mask. */
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);

    int r = dispatcher_new(config, &dispatcher);
    if (r < 0)
        return error_set_errno(error, r, "cannot start a thread");

    r = http_start(&http, config, dispatcher, error);
    if (r >= 0) {
        announce(&http);
        enforce_deadlines(&http, &stop);
    }
    http_stop(&http);

    if (!dispatcher_finish(dispatcher)) {
        print_note("stopping with alerts that the daemon has not answered");
        _exit(EXIT_SUCCESS); /* The dispatcher's thread still reads the settings. */
    }
    return r;
}

int main(int argc, char **argv) {
    _cleanup_(alerts_config_clear) AlertsConfig config = {0};
    Arguments arguments = {0};
    Error error;

    Operands operands = options_parse(&usage, argc, argv, &arguments);
    if (operands.count > 0)
        return usage_error(&usage, "unexpected argument '%s'", operands.items[0]);

    int r = configure(&arguments, &config, &error);
    if (r >= 0 && !config.token_file)
        return usage_error(&usage, "give --token-file, as any local user can reach the port");
    if (r >= 0 && !config.tls_cert != !config.tls_key)
        return usage_error(&usage, "give both --tls-cert and --tls-key, or neither");

    if (r >= 0)
        r = serve(&config, &error);
    if (r < 0)
        print_note("%s", error.text);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
