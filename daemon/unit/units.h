/* All the unit watches. One census serves them all, and is taken only when something happened. */
#pragma once

#include "daemon/unit/census.h"
#include "daemon/unit/watch.h"

struct Units {
    Sessions *sessions;
    UnitWatch *watches;
    Lane reloads;
    bool loaded;
    bool stopping;
    sd_event_source *changes;
    sd_event_source *timer;
    uint64_t due_ns; /* Of the next census, or 0. */
    uint64_t counted_ns;

    /* The job's, while `counting`. */
    bool counting;
    Job job;
    Census census;
    int result;
    Error error;
};

/* A pool gives the daemon's own chores a share apart from every user's. */
#define CHORES_USER ((uid_t)-1)

void units_init(Units *units, Sessions *sessions);

/* Gets what the first watch needs. */
int units_prepare(Units *units, Error *error);

void units_count_soon(Units *units);
void units_count_at(Units *units, uint64_t monotonic_ns);

/* The watches that `caller` may control and `which` selects. */
typedef ARRAY(UnitWatch *) WatchList;
int units_select(const Units *units, const Credentials *caller, const Selector *which,
                 WatchList *ret);

void units_stop(Units *units);

/* Only once it has stopped and sessions_are_idle(). */
void units_clear(Units *units);
