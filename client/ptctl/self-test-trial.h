/* One check of the self-test: records the built-in program, decodes that, and compares. */
#pragma once

#include "client/control/client.h"
#include "client/ptctl/self-test-program.h"

typedef enum Feature { FEATURE_CALLS, FEATURE_PROBE, FEATURE_FILTER } Feature;
typedef enum Outcome { OUTCOME_PASSED, OUTCOME_FAILED, OUTCOME_UNCHECKED } Outcome;

typedef struct Trial {
    const char *engine;
    Feature feature;
    ProgramKind program;
    bool stand_in; /* The recording cannot hold the program's calls. */
} Trial;

/* Says in `detail` what it saw. A recording is kept only if it is the evidence of a failure. */
Outcome trial_run(const Trial *trial, Client *client, Error *detail);
