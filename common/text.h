/* Strings, and making other people's text safe to show. */
#pragma once

#include <stdarg.h>
#include <string.h>

#include "common/macro.h"

static inline bool streq(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if it does not start so. */
static inline const char *skip_prefix(const char *text, const char *prefix) {
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static inline const char *path_basename(const char *path) {
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

/* In a function whose last named parameter is `format`: formats into an array of char. */
#define FORMAT_ARGUMENTS(text, format)                     \
    ({                                                     \
        va_list arguments_;                                \
        va_start(arguments_, format);                      \
        vsnprintf(text, sizeof(text), format, arguments_); \
        va_end(arguments_);                                \
    })

/* A new string, or NULL without memory. */
char *text_format(const char *format, ...) _printf_(1, 2);

/* Replaces *field with a copy of `text`, which may be NULL. */
int text_assign(char **field, const char *text);

/* The index of `word` in a NULL-terminated list, in any letter case, or -ENOENT. */
int text_lookup(const char *const *words, const char *word);

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* A copy that is valid UTF-8: each stray byte becomes U+FFFD. For JSON and protobuf. */
char *text_to_utf8(const char *text);

/* A copy for a terminal or a log: the bytes of controls and of bad UTF-8 become \xNN. */
char *text_to_printable(const char *text);

typedef struct Extent {
    size_t bytes, columns;
} Extent;

/* As much of printable text as fits in `columns` of a terminal, whatever the user's locale. */
Extent text_fit(const char *printable, size_t columns);

/* How many columns the text takes once it is printable. */
size_t text_width(const char *text);

/* Prints "PROGRAM: message" as one printable line on stderr. */
void print_note(const char *format, ...) _printf_(1, 2);
