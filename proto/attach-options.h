/* What can be asked of a session, on ptctl's command line and in sessions.d alike. */
#pragma once

#include "common/options.h"
#include "proto/control.h"

/* Within an AttachRequest. */
extern const Option attach_options[];

/* Each adds to a FunctionSpecs. */
OptionParser option_on_call, option_on_slow, option_on_stall;

#define FUNCTION_TRIGGER_OPTIONS(offset)                                                          \
    {"on-stall", "DURATION", "Snapshot when a thread stalls for this long", option_on_stall,      \
     offset},                                                                                     \
        {"on-call", "FUNC", "Snapshot when FUNC is called; may be repeated", option_on_call,      \
         offset},                                                                                 \
    {                                                                                             \
        "on-slow", "FUNC:DURATION", "Snapshot when a call of FUNC takes longer; may be repeated", \
            option_on_slow, offset                                                                \
    }
