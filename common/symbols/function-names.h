/* Whether a symbol is the function that someone named, a piece of it, or nearly it. */
#pragma once

#include "common/near-names.h"

typedef enum FunctionMatch {
    MATCH_NONE,
    MATCH_WHOLE,
    MATCH_PART,      /* gcc's "f.part.0": the rest of f, for callers that have inlined its start. */
    MATCH_COROUTINE, /* The body of a C++ coroutine or a Rust async fn, run at each resumption. */
    MATCH_CLOSURE,   /* A Rust function's first closure, which is its body if it is async. */
} FunctionMatch;

/*
 * A name is the symbol itself, or its demangled form with or without the parameters and template
 * arguments. It also stands for the copies that a compiler has specialised.
 */
FunctionMatch function_match(const char *symbol, const char *name);

void function_offer_as_near(const char *symbol, const char *name, NearNames *near);
