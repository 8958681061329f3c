#include "daemon/session/incident.h"

#include <inttypes.h>
#include <sys/random.h>
#include <utlist.h>

struct IncidentWaiter {
    IncidentWaiter *prev, *next;
    const Credentials *caller;
    uint64_t last_serial; /* Later incidents do not keep it waiting. */
    void (*landed)(void *context);
    void *context;
};

Incident *incident_new(Sessions *sessions) {
    Incident *incident = malloc(sizeof(*incident));
    if (!incident)
        return NULL;

    *incident = (Incident){sessions, .serial = ++sessions->last_incident,
                           .moment = clock_read_all(), .refs = 1};
    uint64_t number = incident->moment.realtime_ns;
    (void)!getrandom(&number, sizeof(number), GRND_INSECURE);
    snprintf(incident->id, sizeof(incident->id), "%016" PRIx64, number);
    DL_APPEND(sessions->incidents, incident);
    return incident;
}

int incident_add(Incident *incident, uid_t owner) {
    if (!ARRAY_FIND(known, &incident->owners, *known == owner) &&
        ARRAY_PUSH(&incident->owners, owner) < 0)
        return -ENOMEM;
    incident->size++;
    incident->refs++;
    return 0;
}

static bool must_wait(const Sessions *sessions, const IncidentWaiter *waiter) {
    const Incident *incident;

    DL_FOREACH(sessions->incidents, incident)
        if (incident->serial <= waiter->last_serial &&
            ARRAY_FIND(owner, &incident->owners, credentials_cover(waiter->caller, *owner)))
            return true;
    return false;
}

static void release_waiters(Sessions *sessions) {
    IncidentWaiter *waiter, *next;

    DL_FOREACH_SAFE(sessions->incident_waiters, waiter, next)
        if (!must_wait(sessions, waiter)) {
            DL_DELETE(sessions->incident_waiters, waiter);
            waiter->landed(waiter->context);
            free(waiter);
        }
}

void incident_unref(Incident *incident) {
    if (!incident || --incident->refs > 0)
        return;

    Sessions *sessions = incident->sessions;
    DL_DELETE(sessions->incidents, incident);
    NOTIFY(sessions, incident, incident->id);
    array_clear(&incident->owners);
    free(incident);
    release_waiters(sessions);
}

int incidents_await(Sessions *sessions, const Credentials *caller, void (*landed)(void *context),
                    void *context) {
    IncidentWaiter *waiter = malloc(sizeof(*waiter));
    if (!waiter)
        return -ENOMEM;

    *waiter = (IncidentWaiter){.caller = caller, sessions->last_incident, landed, context};
    DL_APPEND(sessions->incident_waiters, waiter);
    release_waiters(sessions);
    return 0;
}
