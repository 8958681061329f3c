/* A function trigger as people write it: FUNCTION[@LIBRARY], and for a slow call :DURATION. */
#pragma once

#include "common/error.h"

typedef struct TriggerSpec {
    char function[1024];
    char library[256];     /* Empty for any. */
    uint64_t threshold_ns; /* 0 for any call. */
} TriggerSpec;

int trigger_spec_parse(const char *text, bool slow, TriggerSpec *ret, Error *error);

typedef struct TriggerText {
    char text[320];
} TriggerText;

/* "--on-slow parse:10 ms" */
TriggerText trigger_spec_describe(const TriggerSpec *spec);
