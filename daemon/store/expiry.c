#include "daemon/store/expiry.h"

enum { ACCURACY_US = 100000 };

static int expiry_run(void *state, _unused_ Error *error) {
    Expiry *expiry = state;

    expiry->wait_ns = ledger_expire(expiry->ledger);
    return 0;
}

static void expiry_finish(void *state, _unused_ int result, _unused_ const Error *error) {
    Expiry *expiry = state;

    sd_event_source_set_time_relative(expiry->timer, expiry->wait_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(expiry->timer, SD_EVENT_ONESHOT);
}

static int on_due(_unused_ sd_event_source *source, _unused_ uint64_t now, void *context) {
    static const JobType type = {.run = expiry_run, .finish = expiry_finish};
    Expiry *expiry = context;

    job_submit(expiry->jobs, POOL_FILES, geteuid(), &type, expiry);
    return 0;
}

int expiry_start(Expiry *expiry, sd_event *event, Jobs *jobs, Ledger *ledger) {
    *expiry = (Expiry){ledger, jobs};
    return sd_event_add_time(event, &expiry->timer, CLOCK_BOOTTIME, 0, ACCURACY_US, on_due, expiry);
}

void expiry_clear(Expiry *expiry) {
    expiry->timer = sd_event_source_disable_unref(expiry->timer);
}
