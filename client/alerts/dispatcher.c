#include "client/alerts/dispatcher.h"

#include <stdatomic.h>

#include "client/alerts/backlog.h"
#include "client/alerts/handled.h"
#include "client/control/client.h"
#include "common/clock.h"
#include "common/lock.h"
#include "common/quantity.h"
#include "proto/varlink.h"

#define PING_TIMEOUT_NS (2 * NS_PER_S)

enum { SENDER_WAIT_SECONDS = 1, FINISH_SECONDS = 3 };

struct Dispatcher {
    Actor actor; /* The thread's. */
    pthread_t thread;
    _Atomic uint64_t counts[OUTCOME_COUNT];

    pthread_mutex_t lock; /* Over all that follows. */
    pthread_cond_t changed;
    Handled handled;
    Backlog backlog;
    uint64_t queued; /* First tries. They run in order, so these two tell a sender when */
    uint64_t tried;  /* all of its own are over. */
    bool stopping;
};

static struct timespec seconds_from_now(clockid_t clock, unsigned seconds) {
    return timespec_of(clock_ns(clock) + seconds * NS_PER_S);
}

/* NULL when there will be no more. */
static Pending *await_alert(Dispatcher *dispatcher) {
    LOCK_SCOPE(&dispatcher->lock);

    for (;;) {
        Pending *next = backlog_next(&dispatcher->backlog);

        if (!next && dispatcher->stopping)
            return NULL;
        if (!next) {
            pthread_cond_wait(&dispatcher->changed, &dispatcher->lock);
        } else if (dispatcher->stopping && next->attempt.retries > 0) {
            backlog_abandon(&dispatcher->backlog, next, "the receiver is stopping");
        } else if (next->due_ns > clock_ns(CLOCK_MONOTONIC)) {
            struct timespec due = timespec_of(next->due_ns);

            pthread_cond_clockwait(&dispatcher->changed, &dispatcher->lock, CLOCK_MONOTONIC, &due);
        } else {
            backlog_begin(&dispatcher->backlog, next);
            return next;
        }
    }
}

static void conclude(Dispatcher *dispatcher, Pending *pending, Outcome outcome) {
    uint64_t window_ns = dispatcher->actor.config->retry_ns;
    const Attempt *attempt = &pending->attempt;
    bool first = attempt->retries == 0;
    bool done = outcome == OUTCOME_SNAPSHOT || outcome == OUTCOME_ARMED;
    bool dropped = first && (outcome == OUTCOME_RATE_LIMITED || attempt->hopeless || !window_ns);
    LOCK_SCOPE(&dispatcher->lock);

    dispatcher->counts[outcome] += first || done;
    dispatcher->tried += first;
    pthread_cond_broadcast(&dispatcher->changed);

    /* Without a start, an alert that fires anew looks like a repeat, so a restart forgets it. */
    if (done)
        handled_add(&dispatcher->handled, pending->identity, alert_start_ms(&pending->alert) != 0);
    else if (attempt->retries == MAX_RETRIES)
        alert_log(&pending->alert, "given up after %d retries", MAX_RETRIES);

    if (done || dropped || attempt->retries == MAX_RETRIES)
        backlog_remove(&dispatcher->backlog, pending);
    else
        backlog_retry(&dispatcher->backlog, pending, window_ns);
}

static void *work(void *context) {
    Dispatcher *dispatcher = context;

    for (Pending *pending; (pending = await_alert(dispatcher));)
        conclude(dispatcher, pending,
                 actor_act(&dispatcher->actor, &pending->alert, &pending->attempt));
    return NULL;
}

static void dispatcher_free(Dispatcher *dispatcher) {
    handled_clear(&dispatcher->handled);
    free(dispatcher);
}

DEFINE_CLEANUP(Dispatcher *, dispatcher_free)

int dispatcher_new(const AlertsConfig *config, Dispatcher **ret, Error *error) {
    _cleanup_(dispatcher_freep) Dispatcher *dispatcher = calloc(1, sizeof(*dispatcher));
    if (!dispatcher)
        return error_oom(error);

    int r = handled_open(&dispatcher->handled, config, error);
    if (r < 0)
        return r;

    dispatcher->actor.config = config;
    pthread_mutex_init(&dispatcher->lock, NULL);
    pthread_cond_init(&dispatcher->changed, NULL);

    r = -pthread_create(&dispatcher->thread, NULL, work, dispatcher);
    if (r < 0)
        return error_set_errno(error, r, "cannot start a thread");

    *ret = TAKE_PTR(dispatcher);
    return 0;
}

bool dispatcher_finish(Dispatcher *dispatcher) {
    struct timespec deadline = seconds_from_now(CLOCK_REALTIME, FINISH_SECONDS);

    pthread_mutex_lock(&dispatcher->lock);
    dispatcher->stopping = true;
    pthread_cond_broadcast(&dispatcher->changed);
    pthread_mutex_unlock(&dispatcher->lock);

    if (pthread_timedjoin_np(dispatcher->thread, NULL, &deadline) != 0)
        return false;
    dispatcher_free(dispatcher);
    return true;
}

/* A call with no effect. A daemon that wakes up later would still carry out a snapshot. */
static int ping(const char *socket, Error *error) {
    _cleanup_(client_close) Client client = CLIENT_NONE;
    char nothing = 0;

    int r = client_connect_within(socket, PING_TIMEOUT_NS, &client, error);
    return r < 0 ? r
                 : client_call(&client, SERVICE_INTERFACE ".GetInfo", &empty_schema, &nothing,
                               &empty_schema, &nothing, error);
}

/* False if there is no room for it. */
static bool enqueue(Dispatcher *dispatcher, Alert *alert) {
    uint64_t identity = alert_identity(alert);
    Pending *pending = backlog_find(&dispatcher->backlog, identity);

    if (alert->status == ALERT_RESOLVED) {
        dispatcher->counts[OUTCOME_RESOLVED]++;
    } else if (pending && !pending->running && pending->attempt.retries > 0) {
        backlog_restart(&dispatcher->backlog, pending);
        dispatcher->queued++;
    } else if (pending || handled_has(&dispatcher->handled, identity)) {
        dispatcher->counts[OUTCOME_REPEATED]++;
    } else if (backlog_add(&dispatcher->backlog, alert, identity) >= 0) {
        dispatcher->queued++;
    } else {
        dispatcher->counts[OUTCOME_UNDELIVERED]++;
        return false;
    }
    return true;
}

static int enqueue_and_wait(Dispatcher *dispatcher, AlertBatch *batch, Error *error) {
    struct timespec deadline = seconds_from_now(CLOCK_MONOTONIC, SENDER_WAIT_SECONDS);
    LOCK_SCOPE(&dispatcher->lock);
    uint64_t first = dispatcher->queued, undelivered = dispatcher->counts[OUTCOME_UNDELIVERED];
    size_t refused = 0;

    ARRAY_FOREACH(alert, &batch->alerts)
        refused += !enqueue(dispatcher, alert);
    pthread_cond_broadcast(&dispatcher->changed);
    if (refused > 0)
        return error_set(error, -ENOBUFS, "no room for %zu of them: %s of alerts are waiting",
                         refused, format_size(BACKLOG_MAX_BYTES).text);
    if (dispatcher->queued == first)
        return 1;

    uint64_t end = dispatcher->queued;
    for (int late = 0; !late && dispatcher->tried < end;)
        late = pthread_cond_clockwait(&dispatcher->changed, &dispatcher->lock, CLOCK_MONOTONIC,
                                      &deadline);

    if (dispatcher->counts[OUTCOME_UNDELIVERED] != undelivered)
        return error_set(error, -ECONNRESET, "the daemon has stopped answering");
    return dispatcher->tried >= end;
}

int dispatcher_submit(Dispatcher *dispatcher, AlertBatch *batch, Error *error) {
    size_t firing = 0;

    dispatcher->counts[OUTCOME_TRUNCATED] += batch->truncated;
    dispatcher->counts[OUTCOME_MALFORMED] += batch->malformed;
    ARRAY_FOREACH(alert, &batch->alerts)
        firing += alert->status == ALERT_FIRING;

    int r = firing > 0 ? ping(dispatcher->actor.config->socket, error) : 0;
    if (r < 0) {
        dispatcher->counts[OUTCOME_UNDELIVERED] += firing;
        return r;
    }
    return enqueue_and_wait(dispatcher, batch, error);
}

void dispatcher_ignore(Dispatcher *dispatcher, uint64_t identity) {
    LOCK_SCOPE(&dispatcher->lock);

    handled_add(&dispatcher->handled, identity, true);
}

uint64_t dispatcher_count(const Dispatcher *dispatcher, Outcome outcome) {
    return dispatcher->counts[outcome];
}
