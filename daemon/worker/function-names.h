/* Whether a symbol is the function that someone named, or nearly. */
#pragma once

#include "daemon/worker/probe-site.h"

/*
 * A name is the symbol itself, or its demangled form with or without the parameters and template
 * arguments. It also stands for the copies that a compiler has specialised.
 */
bool function_is_named(const char *symbol, const char *name);

void function_offer_as_near(const char *symbol, const char *name, NearNames *near);
