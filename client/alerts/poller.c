#include "client/alerts/poller.h"

#include <inttypes.h>
#include <pthread.h>

#include "client/alerts/alertmanager.h"
#include "client/alerts/firings.h"
#include "common/clock.h"

/* How long a round waits for slow peers, which may know of a silence that the others do not. */
#define ROUND_WAIT_NS NS_PER_S

typedef struct Peer {
    Alertmanager server;
    uint64_t round;   /* The one that began its running request, or 0 if there is none. */
    uint64_t failing; /* How many polls in a row have failed. */
    bool garbled;     /* Its last listing had malformed alerts. */
} Peer;

struct Poller {
    const AlertsConfig *config;
    Dispatcher *dispatcher;
    PollFigures figures;
    CURLM *transfers;
    pthread_t thread;
    bool started;
    _Atomic bool stopping;

    /* The thread's. */
    Peer peers[MAX_ALERTMANAGERS];
    Firings firings;
    uint64_t round;
    bool undelivered; /* The dispatcher refused the last alerts, and the log has said so. */
};

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a declarator
#define FOREACH_PEER(peer, poller)                                                            \
    for (Peer *peer = (poller)->peers; peer < (poller)->peers + (poller)->figures.peer_count; \
         peer++)
// NOLINTEND(bugprone-macro-parentheses)

/* The log tells of a change, and not of each poll. `error` is also about any malformed alert. */
static void log_changes(Peer *peer, int result, const AlertBatch *listing, const Error *error) {
    const char *name = peer->server.name;

    if (result < 0 && peer->failing++ == 0)
        print_note("cannot poll %s: %s", name, error->text);
    if (result < 0)
        return;

    if (peer->failing > 0)
        print_note("%s answers again, after %" PRIu64 " failed polls", name, peer->failing);
    if (listing->malformed > 0 && !peer->garbled)
        print_note("skipped %zu malformed alerts from %s, such as %s", listing->malformed, name,
                   error->text);
    peer->failing = 0;
    peer->garbled = listing->malformed > 0;
}

static void finish_poll(Poller *poller, Peer *peer, CURLcode result) {
    _cleanup_(alert_batch_clear) AlertBatch listing = {0};
    size_t index = (size_t)(peer - poller->peers);
    PeerFigures *figures = &poller->figures.peers[index];
    Error error;

    int r = alertmanager_take_listing(&peer->server, result, &listing, &error);
    if (r >= 0 && firings_update(&poller->firings, index, &listing) < 0)
        r = error_oom(&error);
    if (r < 0)
        firings_lose_sight(&poller->firings, index);
    log_changes(peer, r, &listing, &error);

    curl_multi_remove_handle(poller->transfers, peer->server.request);
    peer->round = 0;
    figures->up = r >= 0;
    figures->polls++;
    figures->failures += r < 0;
}

static void begin_round(Poller *poller) {
    poller->round++;
    FOREACH_PEER(peer, poller) {
        if (peer->round != 0)
            continue;
        peer->round = poller->round;
        if (curl_multi_add_handle(poller->transfers, peer->server.request) != CURLM_OK)
            finish_poll(poller, peer, CURLE_OUT_OF_MEMORY);
    }
}

static bool round_is_answered(Poller *poller) {
    FOREACH_PEER(peer, poller)
        if (peer->round == poller->round)
            return false;
    return true;
}

/* Moves the requests on, until one has ended. False at the deadline, or when stopping. */
static bool await_poll(Poller *poller, uint64_t deadline_ns) {
    for (int ignored; !poller->stopping;) {
        curl_multi_perform(poller->transfers, &ignored);

        const CURLMsg *ended = curl_multi_info_read(poller->transfers, &ignored);
        FOREACH_PEER(peer, poller)
            if (ended && ended->easy_handle == peer->server.request) {
                finish_poll(poller, peer, ended->data.result);
                return true;
            }

        uint64_t now = clock_ns(CLOCK_MONOTONIC);
        if (now >= deadline_ns)
            break;

        int wait_ms = (int)MIN((deadline_ns - now) / NS_PER_MS + 1, INT32_MAX);
        curl_multi_poll(poller->transfers, NULL, 0, wait_ms, NULL);
    }
    return false;
}

/* What the dispatcher does not take, as the daemon is down, is still due in the next round. */
static void hand_over(Poller *poller) {
    _cleanup_(due_clear) Due due = {0};
    Error error;

    int r = firings_collect(&poller->firings, &due) < 0 ? error_oom(&error) : 0;
    poller->figures.active = due.active;
    poller->figures.suppressed = due.suppressed;
    if (r >= 0)
        r = dispatcher_submit(poller->dispatcher, &due.batch, &error);

    if (r < 0 && !poller->undelivered)
        print_note("cannot take alerts now: %s", error.text);
    poller->undelivered = r < 0;
    if (r < 0)
        return;

    ARRAY_FOREACH(alias, &due.aliases)
        dispatcher_ignore(poller->dispatcher, *alias);
    firings_confirm(&poller->firings);
}

static void *work(void *context) {
    Poller *poller = context;

    while (!poller->stopping) {
        uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

        begin_round(poller);
        while (!round_is_answered(poller) && await_poll(poller, began_ns + ROUND_WAIT_NS))
            continue;

        /* Until the next round, a slow peer's alerts are taken as they come. */
        for (bool news = !poller->stopping; news;) {
            hand_over(poller);
            news = await_poll(poller, began_ns + poller->config->polling.interval_ns);
        }
    }
    return NULL;
}

static int add_peer(Poller *poller, const char *url, Error *error) {
    size_t index = poller->figures.peer_count++;
    Alertmanager *server = &poller->peers[index].server;

    int r = alertmanager_init(server, url, poller->config, error);
    if (r < 0)
        return r;

    poller->figures.peers[index].name = server->name;
    for (size_t i = 0; i < index; i++)
        if (streq(poller->peers[i].server.name, server->name))
            return error_set(error, -EINVAL, "the Alertmanager %s is given twice", server->name);
    return 0;
}

DEFINE_CLEANUP(Poller *, poller_free)

int poller_new(const AlertsConfig *config, Dispatcher *dispatcher, Poller **ret, Error *error) {
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(error, -EIO, "cannot set up libcurl");

    _cleanup_(poller_freep) Poller *poller = calloc(1, sizeof(*poller));
    if (!poller || !(poller->transfers = curl_multi_init()))
        return error_oom(error);

    poller->config = config;
    poller->dispatcher = dispatcher;
    ARRAY_FOREACH(url, &config->polling.urls) {
        int r = add_peer(poller, *url, error);
        if (r < 0)
            return r;
    }
    *ret = TAKE_PTR(poller);
    return 0;
}

int poller_start(Poller *poller, Error *error) {
    int r = -pthread_create(&poller->thread, NULL, work, poller);

    poller->started = r >= 0;
    return r < 0 ? error_set_errno(error, r, "cannot start a thread") : 0;
}

void poller_free(Poller *poller) {
    if (!poller)
        return;

    poller->stopping = true;
    if (poller->started) {
        curl_multi_wakeup(poller->transfers);
        pthread_join(poller->thread, NULL);
    }
    FOREACH_PEER(peer, poller) {
        if (peer->round != 0)
            curl_multi_remove_handle(poller->transfers, peer->server.request);
        alertmanager_clear(&peer->server);
    }
    curl_multi_cleanup(poller->transfers);
    firings_clear(&poller->firings);
    free(poller);
}

const PollFigures *poller_figures(const Poller *poller) {
    return &poller->figures;
}
