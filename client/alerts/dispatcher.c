#include "client/alerts/dispatcher.h"

#include <stdatomic.h>

#include "client/control/client.h"
#include "common/clock.h"
#include "common/lock.h"
#include "common/text.h"
#include "proto/varlink.h"

#define PING_TIMEOUT_NS (2 * NS_PER_S)

enum { QUEUE_CAPACITY = 1024, SENDER_WAIT_SECONDS = 1, FINISH_SECONDS = 3 };

#define QUEUE_MAX_BYTES (16 * MIB)

struct Dispatcher {
    Actor actor; /* The thread's. */
    pthread_t thread;
    _Atomic uint64_t counts[OUTCOME_COUNT];

    pthread_mutex_t lock; /* Over all that follows. */
    pthread_cond_t changed;
    Recent seen;
    Alert queue[QUEUE_CAPACITY]; /* A ring, from `finished` to `queued`. */
    uint64_t finished;
    uint64_t queued;
    size_t queue_bytes;
    bool stopping;
};

static struct timespec seconds_from_now(clockid_t clock, int seconds) {
    struct timespec time;

    clock_gettime(clock, &time);
    time.tv_sec += seconds;
    return time;
}

static size_t size_of(const Alert *alert) {
    size_t size = strlen(alert->fingerprint ?: "") + strlen(alert->starts_at ?: "");

    ARRAY_FOREACH(label, &alert->labels)
        size += sizeof(*label) + strlen(label->key) + strlen(label->value);
    return size;
}

/* It stays in the queue until it is concluded. NULL when there will be no more. */
static Alert *await_alert(Dispatcher *dispatcher) {
    LOCK_SCOPE(&dispatcher->lock);

    while (dispatcher->finished == dispatcher->queued) {
        if (dispatcher->stopping)
            return NULL;
        pthread_cond_wait(&dispatcher->changed, &dispatcher->lock);
    }
    return &dispatcher->queue[dispatcher->finished % QUEUE_CAPACITY];
}

static void conclude(Dispatcher *dispatcher, Alert *alert, Outcome outcome) {
    LOCK_SCOPE(&dispatcher->lock);

    /* Nothing was done about it, so its next repeat gets another chance. */
    if (outcome == OUTCOME_UNDELIVERED || outcome == OUTCOME_RATE_LIMITED)
        recent_set(&dispatcher->seen, alert_identity(alert), false);

    dispatcher->queue_bytes -= size_of(alert);
    alert_clear(alert);
    dispatcher->counts[outcome]++;
    dispatcher->finished++;
    pthread_cond_broadcast(&dispatcher->changed);
}

static void *work(void *context) {
    Dispatcher *dispatcher = context;

    for (Alert *alert; (alert = await_alert(dispatcher));)
        conclude(dispatcher, alert, actor_act(&dispatcher->actor, alert));
    return NULL;
}

int dispatcher_new(const AlertsConfig *config, Dispatcher **ret) {
    _cleanup_free_ Dispatcher *dispatcher = calloc(1, sizeof(*dispatcher));
    if (!dispatcher)
        return -ENOMEM;

    dispatcher->actor.config = config;
    pthread_mutex_init(&dispatcher->lock, NULL);
    pthread_cond_init(&dispatcher->changed, NULL);

    int r = -pthread_create(&dispatcher->thread, NULL, work, dispatcher);
    if (r >= 0)
        *ret = TAKE_PTR(dispatcher);
    return r;
}

bool dispatcher_finish(Dispatcher *dispatcher) {
    struct timespec deadline = seconds_from_now(CLOCK_REALTIME, FINISH_SECONDS);

    pthread_mutex_lock(&dispatcher->lock);
    dispatcher->stopping = true;
    pthread_cond_broadcast(&dispatcher->changed);
    pthread_mutex_unlock(&dispatcher->lock);

    if (pthread_timedjoin_np(dispatcher->thread, NULL, &deadline) != 0)
        return false;
    free(dispatcher);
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

static void enqueue(Dispatcher *dispatcher, Alert *alert) {
    uint64_t identity = alert_identity(alert);
    size_t size = size_of(alert);

    if (alert->status == ALERT_RESOLVED) {
        dispatcher->counts[OUTCOME_RESOLVED]++;
    } else if (recent_get(&dispatcher->seen, identity)) {
        dispatcher->counts[OUTCOME_REPEATED]++;
    } else if (dispatcher->queued - dispatcher->finished == QUEUE_CAPACITY ||
               dispatcher->queue_bytes + size > QUEUE_MAX_BYTES) {
        dispatcher->counts[OUTCOME_RATE_LIMITED]++;
    } else {
        recent_set(&dispatcher->seen, identity, true);
        dispatcher->queue_bytes += size;
        dispatcher->queue[dispatcher->queued++ % QUEUE_CAPACITY] = TAKE_STRUCT(*alert);
    }
}

static int enqueue_and_wait(Dispatcher *dispatcher, Webhook *webhook, Error *error) {
    struct timespec deadline = seconds_from_now(CLOCK_MONOTONIC, SENDER_WAIT_SECONDS);
    LOCK_SCOPE(&dispatcher->lock);
    uint64_t first = dispatcher->queued, undelivered = dispatcher->counts[OUTCOME_UNDELIVERED];

    ARRAY_FOREACH(alert, &webhook->alerts)
        enqueue(dispatcher, alert);
    if (dispatcher->queued == first)
        return 1;

    uint64_t end = dispatcher->queued;
    pthread_cond_broadcast(&dispatcher->changed);
    for (int late = 0; !late && dispatcher->finished < end;)
        late = pthread_cond_clockwait(&dispatcher->changed, &dispatcher->lock, CLOCK_MONOTONIC,
                                      &deadline);

    if (dispatcher->counts[OUTCOME_UNDELIVERED] != undelivered)
        return error_set(error, -ECONNRESET, "the daemon has stopped answering");
    return dispatcher->finished >= end;
}

int dispatcher_submit(Dispatcher *dispatcher, Webhook *webhook, Error *error) {
    size_t firing = 0;

    ARRAY_FOREACH(alert, &webhook->alerts)
        firing += alert->status == ALERT_FIRING;

    int r = firing > 0 ? ping(dispatcher->actor.config->socket, error) : 0;
    if (r < 0) {
        dispatcher->counts[OUTCOME_UNDELIVERED] += firing;
        return r;
    }
    return enqueue_and_wait(dispatcher, webhook, error);
}

uint64_t dispatcher_count(const Dispatcher *dispatcher, Outcome outcome) {
    return dispatcher->counts[outcome];
}
