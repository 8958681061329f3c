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
    const char *state_directory;
    Strings alertmanagers;
    const char *alertmanager_token_file;
    const char *alertmanager_ca_file;
    const char *host;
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
    {"alertmanager", "URL", "Poll it, and listen only with --listen; repeat for a cluster",
     option_alertmanager, offsetof(Arguments, alertmanagers)},
    {"alertmanager-token-file", "FILE", "Show it the bearer token in FILE", option_string,
     offsetof(Arguments, alertmanager_token_file)},
    {"alertmanager-ca-file", "FILE", "Check its certificate against these PEM certificates",
     option_string, offsetof(Arguments, alertmanager_ca_file)},
    {"host", "NAME", "Poll for alerts with this host label, not the hostname", option_string,
     offsetof(Arguments, host)},
    {"state-directory", "DIR", "Remember there which alerts have been carried out", option_string,
     offsetof(Arguments, state_directory)},
    {0},
};

static const Usage usage = {
    .command = "pttrace-alerts",
    .summary =
        "Snapshot sessions, or arm their triggers, when Alertmanager or Grafana posts to\n"
        "/alerts, or when a polled Alertmanager has an alert for this host. Serves /metrics for\n"
        "Prometheus. Runs in the foreground, and prints its URL.",
    .example = "pttrace-alerts --token-file ./token --listen 127.0.0.1:9779",
    .options = {options},
};

static int override(char **setting, const char *argument) {
    return argument ? text_assign(setting, argument) : 0;
}

static int configure(Arguments *arguments, AlertsConfig *config, Error *error) {
    Polling *polling = &config->polling;

    int r = alerts_config_load(arguments->config, config, error);
    if (r < 0)
        return r;

    if (override(&config->token_file, arguments->token_file) < 0 ||
        override(&config->listen, arguments->listen) < 0 ||
        override(&config->socket, arguments->socket) < 0 ||
        override(&config->tls_cert, arguments->tls_cert) < 0 ||
        override(&config->tls_key, arguments->tls_key) < 0 ||
        override(&config->state_directory, arguments->state_directory) < 0 ||
        override(&polling->token_file, arguments->alertmanager_token_file) < 0 ||
        override(&polling->ca_file, arguments->alertmanager_ca_file) < 0 ||
        override(&polling->host, arguments->host) < 0)
        return error_oom(error);
    if (arguments->alertmanagers.count > 0) {
        strings_clear(&polling->urls);
        polling->urls = TAKE_STRUCT(arguments->alertmanagers);
    }
    return alerts_config_complete(config, error);
}

/* What is wrong with the settings as a whole, or NULL. */
static const char *find_misuse(const AlertsConfig *config) {
    const Polling *polling = &config->polling;
    bool polls = polling->urls.count > 0;

    if (!polls &&
        (polling->token_file || polling->ca_file || polling->host || polling->match.count > 0))
        return "give --alertmanager, or none of the settings for polling";
    if (!polls && !config->token_file)
        return "give --token-file, as any local user can reach the port; or --alertmanager";
    if (!config->tls_cert != !config->tls_key)
        return "give both --tls-cert and --tls-key, or neither";
    if (config->tls_cert && !config->listen)
        return "--tls-cert is for serving, so give --listen; to poll, give --alertmanager-ca-file";
    return NULL;
}

static void announce(const AlertsConfig *config, const Http *http, const PollFigures *polls) {
    if (config->listen && config->token_file && !http->listener.loopback && !http->key)
        print_note("without --tls-cert, the token crosses the network in the clear");
    if (config->listen)
        printf("listening on %s://%s\n", http->key ? "https" : "http", http->listener.address);

    _cleanup_free_ char *host = polls ? text_to_printable(config->polling.host) : NULL;
    for (size_t i = 0; host && i < polls->peer_count; i++)
        printf("polling %s for host=%s\n", polls->peers[i].name, host);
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

static int take_alerts(const AlertsConfig *config, Dispatcher *dispatcher, const sigset_t *stop,
                       Error *error) {
    Poller *poller = NULL;
    Http http = {0};

    int r = config->polling.urls.count > 0 ? poller_new(config, dispatcher, &poller, error) : 0;
    const PollFigures *polls = poller ? poller_figures(poller) : NULL;
    if (r >= 0 && config->listen)
        r = http_start(&http, config, dispatcher, polls, error);
    if (r >= 0 && poller)
        r = poller_start(poller, error);

    if (r >= 0) {
        announce(config, &http, polls);
        if (config->listen)
            enforce_deadlines(&http, stop);
        else
            sigwait(stop, &(int){0});
    }
    http_stop(&http);
    poller_free(poller);
    return r;
}

static int serve(const AlertsConfig *config, Error *error) {
    Dispatcher *dispatcher;
    sigset_t stop;

    /* Before any thread starts, so that all of them inherit the mask. */
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);

    int r = dispatcher_new(config, &dispatcher, error);
    if (r < 0)
        return r;

    r = take_alerts(config, dispatcher, &stop, error);
    if (!dispatcher_finish(dispatcher)) {
        print_note("stopping with alerts that the daemon has not answered");
        _exit(EXIT_SUCCESS); /* The dispatcher's thread still reads the settings. */
    }
    return r;
}

static void arguments_clear(Arguments *arguments) {
    strings_clear(&arguments->alertmanagers);
}

int main(int argc, char **argv) {
    _cleanup_(alerts_config_clear) AlertsConfig config = {0};
    _cleanup_(arguments_clear) Arguments arguments = {0};
    Error error;

    Operands operands = options_parse(&usage, argc, argv, &arguments);
    if (operands.count > 0)
        return usage_error(&usage, "unexpected argument '%s'", operands.items[0]);

    int r = configure(&arguments, &config, &error);
    const char *misuse = r >= 0 ? find_misuse(&config) : NULL;
    if (misuse)
        return usage_error(&usage, "%s", misuse);

    if (r >= 0)
        r = serve(&config, &error);
    if (r < 0)
        print_note("%s", error.text);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
