/* The names that programmers wrote, from those in symbol tables: C++, both of Rust's, and OCaml. */
#pragma once

#include "common/macro.h"

/* Back references let a short name spell out gigabytes. One that would not fit stays mangled. */
typedef struct Demangled {
    size_t length;
    char text[16 * KIB];
} Demangled;

/* Returns the text of `buffer`, or `name` itself if that is not mangled or makes no sense. */
const char *demangle(const char *name, Demangled *buffer);
