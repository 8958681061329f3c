/*
 * One --on-call or --on-slow of one session. arm.c gives it its probes and takes them away,
 * function.c follows their hits, and overdue.c looks into calls that show no end.
 */
#pragma once

#include "daemon/trigger/calls.h"
#include "daemon/trigger/placement.h"

struct FunctionTrigger {
    Session *session;
    TriggerSpec spec;
    Placement placement; /* The worker lane's. */

    /* The rest is the loop's. */
    FunctionTrigger *prev, *next;
    unsigned refs;
    Job closing;
    bool disarmed;
    bool update_queued;
    char *reason;
    Labels labels;
    uint64_t expires_ns;
    ManifestProbes probes;

    Channel *channel; /* Once there are probes. */
    sd_event_source *hits_source;
    sd_event_source *timer;

    uint64_t second_began_ns;
    uint64_t entries_this_second;
    uint64_t hits_this_second;

    Calls calls;
    bool may_leave;
    ReturnSites return_sites;
    size_t return_sites_placed;
    uint64_t return_sites_probed_ns; /* The latest. */
    bool checking;
};

/* arm.c */

FunctionTrigger *function_ref(FunctionTrigger *trigger);
void function_unref(FunctionTrigger *trigger);

/* Has a job probe new files and new return sites. */
void function_update_soon(FunctionTrigger *trigger);

/* With a reason, the session's watchers get a notice. The trigger may be gone afterwards. */
void function_disarm(FunctionTrigger *trigger, const char *why);

/* function.c */

int function_start(FunctionTrigger *trigger);

ReturnSite *function_find_return_site(const FunctionTrigger *trigger, uint64_t address);

/* Takes the waiting hits, and sets the next wake-up. The trigger may be gone afterwards. */
void function_poll(FunctionTrigger *trigger);

/* `end_ns` is when the call ended, or if it is `unfinished`, when it was last seen. */
void function_fire(FunctionTrigger *trigger, const ProbeHit *entry, uint64_t end_ns,
                   bool unfinished);

/* overdue.c */

/* Has a job make sure that the call is still under way. If so and it is `overdue`, fires. */
void function_check_call(FunctionTrigger *trigger, const OpenCall *call, bool overdue);
