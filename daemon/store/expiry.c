#include "daemon/store/expiry.h"

#include <sys/inotify.h>

#define MISPLACED_RETRY_NS (60 * NS_PER_S)

enum { SETTLE_US = 500000, ACCURACY_US = 100000 };

static int expiry_run(void *state, _unused_ Error *error) {
    Expiry *expiry = state;

    /* A store that has been moved away is somebody's archive. */
    expiry->wait_ns = store_is_in_place(expiry->store) ? ledger_expire(expiry->store->ledger)
                                                       : MISPLACED_RETRY_NS;
    return 0;
}

static void expiry_finish(void *state, _unused_ int result, _unused_ const Error *error) {
    Expiry *expiry = state;

    sd_event_source_set_time_relative(expiry->timer, expiry->wait_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(expiry->timer, SD_EVENT_ONESHOT);
    if (expiry->watch)
        sd_event_source_set_enabled(expiry->watch, SD_EVENT_ON);
}

static int on_due(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    static const JobType type = {.run = expiry_run, .finish = expiry_finish};
    Expiry *expiry = context;

    sd_event_source_set_enabled(expiry->watch, SD_EVENT_OFF);
    job_submit(expiry->jobs, POOL_FILES, geteuid(), &type, expiry);
    return 0;
}

/* Names with a dot are the daemon's own drafts and links, and it counts a draft that it renames. */
static bool needs_scan(int watch_fd) {
    _Alignas(struct inotify_event) char events[4 * KIB];
    ssize_t size = read(watch_fd, events, sizeof(events));
    uint32_t own_rename = 0;

    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);

        if (event->len > 0 && *event->name == '.')
            own_rename = event->cookie ?: own_rename;
        else if (!(event->mask & IN_MOVED_TO) || event->cookie != own_rename)
            return true;
        at += (ssize_t)(sizeof(*event) + event->len);
    }
    return false;
}

/* The watch is off from here until the job is over, so that many changes make one scan. */
static int on_change(sd_event_source *source, int fd, _unused_ uint32_t events, void *context) {
    Expiry *expiry = context;

    if (!needs_scan(fd))
        return 0;
    sd_event_source_set_time_relative(expiry->timer, SETTLE_US);
    return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

int expiry_start(Expiry *expiry, sd_event *event, Jobs *jobs, const Store *store) {
    *expiry = (Expiry){store, jobs};
    if (store->watch_fd >= 0)
        sd_event_add_io(event, &expiry->watch, store->watch_fd, EPOLLIN, on_change, expiry);
    return sd_event_add_time(event, &expiry->timer, CLOCK_BOOTTIME, 0, ACCURACY_US, on_due, expiry);
}

void expiry_clear(Expiry *expiry) {
    expiry->timer = sd_event_source_disable_unref(expiry->timer);
    expiry->watch = sd_event_source_disable_unref(expiry->watch);
}
