/*
 * An incident is the recordings that one request, trigger or alert makes. They share an ID and the
 * moment at which they end. It is open from when it is asked for until the last of them has landed.
 */
#pragma once

#include "daemon/session/session.h"

struct Incident {
    Sessions *sessions;
    Incident *prev, *next;
    uint64_t serial;
    char id[INCIDENT_ID_DIGITS + 1];
    ClockReading moment;
    uint32_t size;
    unsigned refs;
    ARRAY(uid_t) owners;
};

/* With one reference, which is kept until all of its snapshots have been started. Or NULL. */
Incident *incident_new(Sessions *sessions);

/* Counts one more recording, and takes a reference for it. */
int incident_add(Incident *incident, uid_t owner);

/* After the last reference, the observers hear that it has landed. */
void incident_unref(Incident *incident);
DEFINE_CLEANUP(Incident *, incident_unref)

/* Calls `landed`, maybe at once, when the open incidents that `caller` can read have landed. */
int incidents_await(Sessions *sessions, const Credentials *caller, void (*landed)(void *context),
                    void *context);
