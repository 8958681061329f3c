/* A function trigger as people write it: FUNCTION[@LIBRARY], and for a slow call :DURATION. */
#pragma once

#include "proto/control.h"

typedef struct TriggerSpec {
    char function[1024];
    char library[256];     /* Empty for any. */
    uint64_t threshold_ns; /* 0 for any call. */
} TriggerSpec;

int trigger_spec_parse(const char *text, bool slow, TriggerSpec *ret, Error *error);

/* The nth of them: those for any call come first. */
int function_specs_parse(const FunctionSpecs *specs, size_t n, TriggerSpec *ret, Error *error);
int function_specs_check(const FunctionSpecs *specs, Error *error);

int stall_length_check(uint64_t length_ns, Error *error);

typedef struct TriggerText {
    char text[320];
} TriggerText;

/* "--on-slow parse:10 ms" */
TriggerText trigger_spec_describe(const TriggerSpec *spec);
