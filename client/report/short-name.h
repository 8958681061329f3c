/* Cuts the long names of C++ and Rust down to what a reader needs. */
#pragma once

#include "common/macro.h"

enum { LONG_NAME_BYTES = 60 };

typedef struct ShortName {
    char text[160];
} ShortName;

/*
 * Empties the brackets of a long name, innermost first, until it is short: "Row<...>::scan". With a
 * `rival`, the argument in which the two first differ stays: "Row<..., Column<7>, ...>::scan".
 * Gives `name` itself if that is short or has no brackets, and otherwise the text of `buffer`.
 */
const char *name_shorten(const char *name, const char *rival, ShortName *buffer);

#define short_name(name) name_shorten(name, NULL, &(ShortName){{0}})

/* Looks for the name that is most like a long one, of those that would be cut to the same text. */
typedef struct Rivalry {
    const char *name;
    const char *rival; /* NULL so far as there is none. */
    size_t shared_bytes;
    size_t names_left; /* A table with very many rows must not take for ever. */
} Rivalry;

Rivalry rivalry_for(const char *name);

/* Returns false once further names are of no use. */
bool rivalry_consider(Rivalry *rivalry, const char *other);
