#include "client/alerts/backlog.h"

#include <utlist.h>

#include "common/clock.h"
#include "common/text.h"

static size_t size_of_labels(const Labels *labels) {
    size_t size = 0;

    ARRAY_FOREACH(label, labels)
        size += sizeof(*label) + strlen(label->key) + strlen(label->value);
    return size;
}

static size_t size_of(const Alert *alert) {
    return sizeof(Pending) + strlen(alert->fingerprint ?: "") + strlen(alert->starts_at ?: "") +
           strlen(alert->generator_url ?: "") + size_of_labels(&alert->labels) +
           size_of_labels(&alert->annotations);
}

static void schedule(Backlog *backlog, Pending *pending, unsigned retries, uint64_t due_ns) {
    pending->attempt.retries = retries;
    pending->due_ns = due_ns;
    pending->running = false;
    DL_APPEND(backlog->queues[retries], pending);
}

Pending *backlog_find(const Backlog *backlog, uint64_t identity) {
    Pending *pending;

    HASH_FIND(hh, backlog->by_identity, &identity, sizeof(identity), pending);
    return pending;
}

/* Those that have had the most tries go first. */
static bool make_room(Backlog *backlog, size_t bytes) {
    for (unsigned retries = MAX_RETRIES; backlog->bytes + bytes > BACKLOG_MAX_BYTES;) {
        if (retries == 0)
            return false;
        if (backlog->queues[retries])
            backlog_abandon(backlog, backlog->queues[retries], "too many alerts are waiting");
        else
            retries--;
    }
    return true;
}

int backlog_add(Backlog *backlog, Alert *alert, uint64_t identity) {
    _cleanup_free_ Pending *pending = malloc(sizeof(*pending));
    if (!pending)
        return -ENOMEM;

    *pending = (Pending){.identity = identity, .bytes = size_of(alert)};
    if (!make_room(backlog, pending->bytes))
        return -ENOBUFS;
    HASH_ADD(hh, backlog->by_identity, identity, sizeof(identity), pending);
    if (!HASH_WAS_ADDED(pending))
        return -ENOMEM;

    pending->alert = TAKE_STRUCT(*alert);
    backlog->bytes += pending->bytes;
    schedule(backlog, TAKE_PTR(pending), 0, 0);
    return 0;
}

void backlog_restart(Backlog *backlog, Pending *pending) {
    backlog_begin(backlog, pending);
    schedule(backlog, pending, 0, 0);
}

Pending *backlog_next(const Backlog *backlog) {
    Pending *first = NULL;

    for (unsigned retries = 0; retries <= MAX_RETRIES; retries++) {
        Pending *head = backlog->queues[retries];

        if (head && (!first || head->due_ns < first->due_ns))
            first = head;
    }
    return first;
}

void backlog_begin(Backlog *backlog, Pending *pending) {
    DL_DELETE(backlog->queues[pending->attempt.retries], pending);
    pending->running = true;
}

void backlog_retry(Backlog *backlog, Pending *pending, uint64_t window_ns) {
    unsigned retries = pending->attempt.retries;
    uint64_t delay_ns = window_ns / ((1U << MAX_RETRIES) - 1) << retries;

    schedule(backlog, pending, retries + 1, clock_ns(CLOCK_MONOTONIC) + delay_ns);
}

void backlog_remove(Backlog *backlog, Pending *pending) {
    HASH_DEL(backlog->by_identity, pending); // NOLINT(clang-analyzer-*): it cannot follow uthash
    backlog->bytes -= pending->bytes;
    alert_clear(&pending->alert);
    free(pending);
}

void backlog_abandon(Backlog *backlog, Pending *pending, const char *why) {
    alert_log(&pending->alert, "not tried again: %s", why);
    backlog_begin(backlog, pending);
    backlog_remove(backlog, pending);
}
