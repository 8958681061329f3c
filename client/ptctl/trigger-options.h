/* --on-call and --on-slow, for the commands that take them. */
#pragma once

#include "common/options.h"
#include "proto/control.h"

/* Both add to a FunctionSpecs. */
OptionParser option_on_call, option_on_slow;

#define FUNCTION_TRIGGER_OPTIONS(offset)                                                          \
    {"on-call", "FUNC", "Snapshot when FUNC is called; may be repeated", option_on_call, offset}, \
    {                                                                                             \
        "on-slow", "FUNC:DURATION", "Snapshot when a call of FUNC takes longer; may be repeated", \
            option_on_slow, offset                                                                \
    }
