/* Carries out one alert, through the daemon. */
#pragma once

#include "client/alerts/config.h"
#include "client/alerts/recent.h"

/* What became of an alert. */
typedef enum Outcome {
    OUTCOME_SNAPSHOT,
    OUTCOME_ARMED,
    OUTCOME_FAILED,
    OUTCOME_UNMATCHED,
    OUTCOME_RATE_LIMITED,
    OUTCOME_UNDELIVERED,
    OUTCOME_REPEATED,
    OUTCOME_RESOLVED,
    OUTCOME_TRUNCATED,
    OUTCOME_MALFORMED,
    OUTCOME_COUNT,
} Outcome;

typedef struct Actor {
    const AlertsConfig *config;
    Recent rested_ns; /* For each rule and selector: when it has its whole allowance back. */
    Recent failing;   /* For the same: whether the last try failed. */
} Actor;

/* What one try at an alert passes on to the next. */
typedef struct Attempt {
    unsigned retries;
    bool snapshotted;
    bool armed;
    bool hopeless; /* It lacks the labels that would select a session. */
} Attempt;

/* Blocks until the daemon has done it. Logs what was done, and at the first try also what was not.
 */
Outcome actor_act(Actor *actor, const Alert *alert, Attempt *attempt);
