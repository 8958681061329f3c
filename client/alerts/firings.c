#include "client/alerts/firings.h"

#include "common/hash.h"

/* How far apart two replicas of Prometheus may notice an alert: its default evaluation_interval. */
enum { REPLICA_SKEW_MS = 60 * 1000 };

typedef enum Listed { LISTED_NOT, LISTED_ACTIVE, LISTED_SUPPRESSED, LISTED_UNKNOWN } Listed;

/* What one peer last said of an alert. */
typedef struct View {
    Listed listed;
    bool current; /* It has listed this firing, and not only an earlier one. */
    int64_t start_ms;
    uint64_t alias; /* A second identity that it gave this firing, until that has been passed on; or
                       0. */
} View;

struct Firing {
    uint64_t key;
    Alert alert;
    bool confirmed;
    View views[MAX_ALERTMANAGERS];
    UT_hash_handle hh;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a declarator
#define FOREACH_FIRING(firing, firings) \
    for (Firing *firing = (firings)->by_key; firing; firing = firing->hh.next)

#define FOREACH_VIEW(view, firing)                             \
    for (__typeof__(&*(firing)->views) view = (firing)->views; \
         view < (firing)->views + MAX_ALERTMANAGERS; view++)
// NOLINTEND(bugprone-macro-parentheses)

void firings_clear(Firings *firings) {
    FOREACH_FIRING(firing, firings)
        alert_clear(&firing->alert);
    HASH_FREE(firings->by_key);
}

static void begin(Firing *firing, Alert *alert) {
    alert_clear(&firing->alert);
    firing->alert = TAKE_STRUCT(*alert);
    firing->confirmed = false;
    FOREACH_VIEW(view, firing) {
        view->current = false;
        view->alias = 0;
    }
}

/*
 * A later start means that the alert has fired again, if the same peer has shown the earlier one.
 * From a peer that has not, it may be the same firing as another replica of Prometheus timed it.
 */
static bool has_fired_again(const Firing *firing, const View *view, int64_t start_ms) {
    int64_t later_ms = start_ms - alert_start_ms(&firing->alert);

    return view->current ? later_ms > 0 && start_ms > view->start_ms : later_ms > REPLICA_SKEW_MS;
}

/* Of two starts for one firing, use the earlier, as the peers will come to agree on it. */
static void add_start(Firing *firing, View *view, Alert *alert) {
    if (!firing->confirmed && alert_start_ms(alert) < alert_start_ms(&firing->alert)) {
        Alert later = TAKE(firing->alert, *alert);

        *alert = later;
    }
    view->alias = alert_identity(alert);
}

static int take_in(Firings *firings, size_t peer, Alert *alert) {
    uint64_t key = alert_key(alert), identity = alert_identity(alert);
    Firing *known = HASH_GET(firings->by_key, key, &key);
    Firing *firing = known ?: HASH_NEW(firings->by_key, key, &key);
    if (!firing)
        return -ENOMEM;

    View *view = &firing->views[peer];
    int64_t start_ms = alert_start_ms(alert);
    bool moved = start_ms != view->start_ms;

    view->listed = alert->suppressed ? LISTED_SUPPRESSED : LISTED_ACTIVE;
    if (!known || has_fired_again(firing, view, start_ms))
        begin(firing, alert);

    /* A peer that stays at the start that it had before this firing began is lagging. */
    if (moved && !view->current)
        view->current = start_ms >= alert_start_ms(&firing->alert) - REPLICA_SKEW_MS;
    if (identity == alert_identity(&firing->alert))
        view->current = true;
    else if (moved && view->current)
        add_start(firing, view, alert);
    view->start_ms = start_ms;
    return 0;
}

static void drop_unlisted(Firings *firings) {
    Firing *firing, *next;

    HASH_ITER(hh, firings->by_key, firing, next) {
        bool listed = false;

        FOREACH_VIEW(view, firing)
            listed |= view->listed != LISTED_NOT;
        if (listed)
            continue;
        HASH_DEL(firings->by_key, firing); // NOLINT(clang-analyzer-*): it cannot follow uthash
        alert_clear(&firing->alert);
        free(firing);
    }
}

int firings_update(Firings *firings, size_t peer, AlertBatch *listing) {
    int r = 0;

    FOREACH_FIRING(firing, firings)
        firing->views[peer].listed = LISTED_NOT;
    ARRAY_FOREACH(alert, &listing->alerts)
        if (take_in(firings, peer, alert) < 0)
            r = -ENOMEM;
    drop_unlisted(firings);
    return r;
}

/* What the peers that answer say together. A silence on any of them counts. */
static Listed consensus(const Firing *firing) {
    Listed listed = LISTED_NOT;

    FOREACH_VIEW(view, firing) {
        if (view->listed == LISTED_SUPPRESSED)
            return LISTED_SUPPRESSED;
        if (view->listed == LISTED_ACTIVE && view->current)
            listed = LISTED_ACTIVE;
    }
    return listed;
}

/*
 * A peer that restarts forgets its alerts, and may then hear first from the other replica of
 * Prometheus. So if the rest still list an alert, this peer comes back as a newcomer to it.
 */
void firings_lose_sight(Firings *firings, size_t peer) {
    FOREACH_FIRING(firing, firings) {
        View *view = &firing->views[peer];

        if (view->listed != LISTED_NOT)
            view->listed = LISTED_UNKNOWN;
        if (view->current && consensus(firing) != LISTED_NOT)
            *view = (View){view->listed, .alias = view->alias};
    }
}

void due_clear(Due *due) {
    alert_batch_clear(&due->batch);
    array_clear(&due->aliases);
}

static int add_due(const Firing *firing, Due *due) {
    FOREACH_VIEW(view, firing)
        if (view->alias && ARRAY_PUSH(&due->aliases, view->alias) < 0)
            return -ENOMEM;
    if (firing->confirmed)
        return 0;
    if (ARRAY_PUSH(&due->batch.alerts, (Alert){0}) < 0)
        return -ENOMEM;
    return schema_copy(&alert_schema, &firing->alert,
                       &due->batch.alerts.items[due->batch.alerts.count - 1]);
}

int firings_collect(const Firings *firings, Due *ret) {
    _cleanup_(due_clear) Due due = {0};

    FOREACH_FIRING(firing, firings) {
        Listed listed = consensus(firing);

        due.active += listed == LISTED_ACTIVE;
        due.suppressed += listed == LISTED_SUPPRESSED;
        if (listed == LISTED_ACTIVE && add_due(firing, &due) < 0)
            return -ENOMEM;
    }
    *ret = TAKE_STRUCT(due);
    return 0;
}

void firings_confirm(Firings *firings) {
    FOREACH_FIRING(firing, firings) {
        if (consensus(firing) != LISTED_ACTIVE)
            continue;
        firing->confirmed = true;
        FOREACH_VIEW(view, firing)
            view->alias = 0;
    }
}
