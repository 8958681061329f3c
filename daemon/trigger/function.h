/*
 * One --on-call or --on-slow of one session. arm.c creates it, update.c gives it probes and takes
 * them away, function.c follows their hits, overdue.c looks into calls that show no end, and
 * parked.c into those of goroutines.
 *
 * Whatever goes wrong, the cure is the same: all the probes are removed, and placed anew later.
 */
#pragma once

#include "daemon/trigger/calls.h"
#include "daemon/trigger/placement.h"
#include "daemon/trigger/trigger.h"

/* One generation of a trigger's probes. */
typedef struct Probing {
    FunctionTrigger *trigger;
    struct Probing *prev, *next;
    unsigned refs;
    uint64_t began_ns;
    Placement placement; /* An update's, while one runs. */
    ManifestProbes uprobes;
} Probing;

typedef struct Arming Arming;

/* The loop's. */
struct FunctionTrigger {
    Session *session;
    Triggers *triggers;
    TriggerSpec spec;
    FunctionTrigger *prev, *next;
    Occasion occasion;
    uint64_t expires_ns;
    unsigned refs;
    bool disarmed; /* For good. */

    TriggerState state;
    Error why;
    unsigned setbacks;           /* In a row. Each doubles the wait. */
    uint64_t resume_ns;          /* No probes are placed before this. */
    uint64_t update_ns;          /* When the next update is due, or UINT64_MAX. */
    uint64_t exec_ns;            /* Probes that are older than this must go, */
    uint64_t main_thread_end_ns; /* and at the next update those that are older than this. */
    bool update_queued;
    bool file_wanted; /* Someone waits to write to a probed file. */
    sd_event_source *timer;

    Probing *probing;
    Probing *probings;            /* It, and those that are still being removed. */
    sd_event_source *hits_source; /* Once there are probes. */
    uint64_t second_began_ns;
    uint64_t entries_this_second;
    uint64_t hits_this_second;
    ProbeHit last_entry;

    Calls calls;
    ReturnSites return_sites;
    uint64_t return_sites_probed_ns; /* The latest. */
    bool may_leave;
    bool checking;
    uint64_t check_again_ns; /* After a check that could not be made. */

    /* For parked.c */
    bool is_looking;
    uint64_t next_look_ns, listed_ns;
};

/* arm.c */

FunctionTrigger *function_ref(FunctionTrigger *trigger);
void function_unref(FunctionTrigger *trigger);

/* With a reason, the session's watchers get a notice. The trigger may be gone afterwards. */
void function_disarm(FunctionTrigger *trigger, const char *why);

/* Whether the caller would rather hear of an unknown function than wait for it. */
bool arming_insists(const Arming *arming);

/* Tells the caller the trigger's state and why. */
void arming_note(Arming *arming, const FunctionTrigger *trigger);

/* Tells the caller how a trigger's first update went. */
void arming_report(Arming *arming, const FunctionTrigger *trigger, int result, const Error *error);

/* update.c */

/* Has a job bring the probes up to date. `arming` may be NULL. */
void function_update(FunctionTrigger *trigger, Arming *arming);

/* It only sets the timer, so it may be called while hits are being handled. */
void function_update_at(FunctionTrigger *trigger, uint64_t time_ns);

/* Returns when it next has something to do. */
uint64_t function_update_if_due(FunctionTrigger *trigger, uint64_t now);

void function_remove_probes(FunctionTrigger *trigger);

/* Removes the probes for `first_wait_ns`, or after other setbacks for longer. */
void function_back_off(FunctionTrigger *trigger, TriggerState state, uint64_t first_wait_ns,
                       const char *why);

/* function.c */

int function_init(FunctionTrigger *trigger);
int function_watch_hits(FunctionTrigger *trigger);
void function_poll_soon(FunctionTrigger *trigger);

ReturnSite *function_find_return_site(const FunctionTrigger *trigger, uint64_t address);

/* How long a call may take before it counts as hung. */
uint64_t function_overdue_after_ns(const FunctionTrigger *trigger);

/* Does all that is due, and sets the next wake-up. The trigger may be gone afterwards. */
void function_poll(FunctionTrigger *trigger);

/* `end_ns` is when the call ended, or if it is `unfinished`, when it was last seen. */
void function_fire(FunctionTrigger *trigger, const ProbeHit *entry, uint64_t end_ns,
                   bool unfinished);

/* parked.c */

uint64_t function_look_spacing_ns(const FunctionTrigger *trigger);

/* Has a job look where slow calls are parked. Returns when it next has something to do. */
uint64_t function_look_if_due(FunctionTrigger *trigger, uint64_t now);

/* overdue.c */

/* Has a job make sure that the call is still under way. If so and it is `overdue`, fires. */
void function_check_call(FunctionTrigger *trigger, const OpenCall *call, bool overdue);
