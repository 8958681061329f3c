#include "client/alerts/metrics.h"

#include <inttypes.h>

#include "client/control/client.h"

#define COUNTERS_TIMEOUT_NS (3 * NS_PER_S)

static const char *const outcome_names[OUTCOME_COUNT] = {
    [OUTCOME_SNAPSHOT] = "snapshot",
    [OUTCOME_ARMED] = "armed",
    [OUTCOME_FAILED] = "failed",
    [OUTCOME_UNMATCHED] = "unmatched",
    [OUTCOME_RATE_LIMITED] = "rate_limited",
    [OUTCOME_UNDELIVERED] = "undelivered",
    [OUTCOME_REPEATED] = "repeated",
    [OUTCOME_RESOLVED] = "resolved",
    [OUTCOME_TRUNCATED] = "truncated",
    [OUTCOME_MALFORMED] = "malformed",
};

static const char *const refusal_names[REFUSAL_COUNT] = {
    [REFUSAL_UNAUTHORIZED] = "unauthorized",
    [REFUSAL_MALFORMED] = "malformed",
    [REFUSAL_TOO_LARGE] = "too_large",
};

static void declare(FILE *page, const char *name, const char *help) {
    fprintf(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

static void write_metric(FILE *page, const char *name, uint64_t value, const char *help) {
    declare(page, name, help);
    fprintf(page, "%s %" PRIu64 "\n", name, value);
}

/* While the daemon is down its figures are left out, since zeros would be false. */
static void write_daemon(FILE *page, const char *socket) {
    _cleanup_(client_close) Client client = CLIENT_NONE;
    CountersReply now = {0};
    Error error;

    bool up = client_connect_within(socket, COUNTERS_TIMEOUT_NS, &client, &error) >= 0 &&
              client_call(&client, "Counters", &empty_schema, &now, &counters_reply_schema, &now,
                          &error) >= 0;
    write_metric(page, "pttrace_up", up, "Whether pttraced answers.");
    if (!up)
        return;

    write_metric(page, "pttrace_sessions", now.sessions, "Sessions that can be snapshotted.");
    write_metric(page, "pttrace_snapshots_total", now.snapshots, "Recordings written.");
    write_metric(page, "pttrace_snapshot_failures_total", now.failures, "Snapshots that failed.");
    write_metric(page, "pttrace_suppressed_hits_total", now.suppressed,
                 "Trigger hits that made no recording.");
    write_metric(page, "pttrace_losses_total", now.losses,
                 "Times that a thread or its side records were missed.");
    write_metric(page, "pttrace_store_bytes", now.store_bytes, "Disk space that recordings take.");
    write_metric(page, "pttrace_history_memory_bytes", now.memory_bytes,
                 "Memory that the sessions' histories take.");
    write_metric(page, "pttrace_history_seconds", now.history_ns / NS_PER_S,
                 "How far back the sessions' histories reach, added up.");
    write_metric(page, "pttrace_lost_events_total", now.lost_events,
                 "Waits and samples that came faster than they could be taken.");
    declare(page, "pttrace_triggers", "Triggers, by their state.");
    for (TriggerState i = 0; i < TRIGGER_STATES; i++)
        fprintf(page, "pttrace_triggers{state=\"%s\"} %" PRIu64 "\n", trigger_state_names[i],
                now.triggers[i]);
}

static void write_for_peer(FILE *page, const char *name, const PeerFigures *peer, uint64_t value) {
    fprintf(page, "%s{alertmanager=\"", name);
    for (const char *c = peer->name; *c; c++)
        fprintf(page, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    fprintf(page, "\"} %" PRIu64 "\n", value);
}

static void write_polls(FILE *page, const PollFigures *polls) {
    const PeerFigures *end = polls->peers + polls->peer_count;

    declare(page, "pttrace_alertmanager_up", "Whether the last poll succeeded.");
    for (const PeerFigures *peer = polls->peers; peer < end; peer++)
        write_for_peer(page, "pttrace_alertmanager_up", peer, peer->up);
    declare(page, "pttrace_polls_total", "Polls of an Alertmanager that have ended.");
    for (const PeerFigures *peer = polls->peers; peer < end; peer++)
        write_for_peer(page, "pttrace_polls_total", peer, peer->polls);
    declare(page, "pttrace_poll_failures_total", "Polls that brought no list of alerts.");
    for (const PeerFigures *peer = polls->peers; peer < end; peer++)
        write_for_peer(page, "pttrace_poll_failures_total", peer, peer->failures);

    declare(page, "pttrace_polled_alerts", "This host's alerts, as the Alertmanagers list them.");
    fprintf(page, "pttrace_polled_alerts{state=\"active\"} %" PRIu64 "\n", polls->active);
    fprintf(page, "pttrace_polled_alerts{state=\"suppressed\"} %" PRIu64 "\n", polls->suppressed);
}

char *metrics_render(const char *socket, const Dispatcher *dispatcher, const PollFigures *polls,
                     const RefusalCounts refusals) {
    _cleanup_free_ char *text = NULL;
    size_t size;
    FILE *page = open_memstream(&text, &size);
    if (!page)
        return NULL;

    write_daemon(page, socket);
    declare(page, "pttrace_alerts_total", "Alerts received, by what became of them.");
    for (Outcome i = 0; i < OUTCOME_COUNT; i++)
        fprintf(page, "pttrace_alerts_total{outcome=\"%s\"} %" PRIu64 "\n", outcome_names[i],
                dispatcher_count(dispatcher, i));
    declare(page, "pttrace_webhooks_refused_total", "Requests for /alerts that were turned down.");
    for (Refusal i = 0; i < REFUSAL_COUNT; i++)
        fprintf(page, "pttrace_webhooks_refused_total{reason=\"%s\"} %" PRIu64 "\n",
                refusal_names[i], refusals[i]);
    if (polls)
        write_polls(page, polls);
    return fclose(page) == 0 ? TAKE_PTR(text) : NULL;
}
