/*
 * Functions return a negative errno. Those whose failures a person will read also take an Error,
 * and say there what went wrong and how to get past it. Whoever gives up prints it, once.
 */
#pragma once

#include "common/macro.h"

typedef struct Error {
    char text[512];
} Error;

/* Sets the text, with strerror(-code) appended unless code is 0. It may quote the old text. */
void error_format(Error *error, int code, const char *format, ...) _printf_(3, 4);

/* Sets the text and yields code: `return error_set(error, -EINVAL, "%s is no size", word);` */
#define error_set(error, code, ...)            \
    ({                                         \
        int code_ = (code);                    \
        error_format((error), 0, __VA_ARGS__); \
        code_;                                 \
    })

/* As error_set(), with ": " and the code's description appended. */
#define error_set_errno(error, code, ...)          \
    ({                                             \
        int code_ = (code);                        \
        error_format((error), code_, __VA_ARGS__); \
        code_;                                     \
    })

static inline int error_oom(Error *error) {
    return error_set(error, -ENOMEM, "out of memory");
}
