/* For the worker and the report alike. */
#pragma once

#include "common/text.h"

/* Whether a function's name is that of a method in Java's own library. */
static inline bool is_jdk_method(const char *name) {
    return skip_prefix(name, "java.") || skip_prefix(name, "javax.") || skip_prefix(name, "jdk.") ||
           skip_prefix(name, "sun.");
}
