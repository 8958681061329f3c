/* Gives a session triggers on functions and on stalls. */
#pragma once

#include "daemon/trigger/trigger.h"
#include "proto/trigger-spec.h"

enum { MAX_FUNCTION_TRIGGERS = 16 }; /* In one session. */

typedef struct ArmRequest {
    const FunctionSpecs *specs;
    bool must_exist;      /* Or else an unknown function is a notice, and is waited for. */
    uint64_t duration_ns; /* 0 for good. */
    Occasion occasion;    /* For its recordings. It is borrowed. */
} ArmRequest;

/* The notes tell of triggers that cannot fire yet, or will miss some calls. */
typedef void ArmDone(void *context, Session *session, int result, const Strings *notes,
                     const Error *error);

/*
 * Calls `done`, which may be NULL, once every call will be seen, unless it fails at once. That
 * waits until the rings have some history. -EINVAL is an unknown function, and -EOPNOTSUPP one that
 * cannot be probed.
 */
int triggers_arm(Triggers *triggers, const ArmRequest *request, ArmDone *done, void *context,
                 Error *error);

/* stall.c, for triggers_arm() */
int trigger_arm_stall(Triggers *triggers, const ArmRequest *request, Error *error);
