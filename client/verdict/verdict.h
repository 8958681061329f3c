/*
 * What went wrong in a trace, as plain data: how its processes ended, their stalls with their
 * causes, and which of them the recording was made for. It all comes from the history, so it is the
 * same with every engine.
 *
 * Causes lead through all threads, so verdict_find() must run before --thread takes some out of the
 * trace. verdict_select() then applies that, and --from and --to.
 */
#pragma once

#include "client/verdict/crash.h"
#include "client/verdict/findings.h"
#include "client/verdict/goroutines.h"

typedef enum LeadChoice { LEAD_LONGEST, LEAD_TRIGGER, LEAD_NEAR_ALERT } LeadChoice;

typedef struct Verdict {
    Ending ending;                /* Of the first process. */
    ARRAY(Ending) other_failures; /* Of the rest. */
    uint64_t least_ns;            /* Nothing shorter was looked for. */
    ExplainedStalls stalls;       /* Longest first. */
    Findings findings;            /* Likewise. */
    const Finding *lead;          /* NULL if there is no stall. */
    LeadChoice lead_choice;
    uint64_t alert_ns; /* When the alert began, on the recording's clock, or 0. */

    /* For --on-slow: the call that fired, whether or not it was a stall. Else it has no thread. */
    ExplainedStall slow_call;

    /* The call was a goroutine's and spent its time elsewhere, so that thread explains nothing. */
    bool call_left_thread;
    Goroutines goroutines;

    /* If work lies at the root of the lead, what that thread runs at other times. */
    CallPath usual_work;

    uint64_t longest_doubtful_ns; /* Of the stretches without a rest that may be backlogs. */
    ARRAY(pid_t) idle_tids;       /* In order. They did next to nothing but wait for work. */
} Verdict;

void verdict_clear(Verdict *verdict);

/* Both fail only without memory. `verdict` starts out zeroed. */
int verdict_find(Trace *trace, Verdict *verdict);
int verdict_select(Trace *trace, Verdict *verdict);

bool verdict_is_idle(const Verdict *verdict, pid_t tid);
