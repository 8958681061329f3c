/*
 * The conventions that all of common/ and its users follow. A zeroed struct is empty and safe to
 * clear. A variable that owns something says so with _cleanup_(), and TAKE() hands it on. Functions
 * return a negative errno (error.h), and never exit for lack of memory.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define _always_inline_ __attribute__((always_inline))
#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(format_index, first_index) \
    __attribute__((format(printf, format_index, first_index)))
#define _unused_ __attribute__((unused))

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Both evaluate their arguments twice. */
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

/* -1, 0 or 1, for qsort(). */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Moves a value out of a variable, so that the variable's cleanup does nothing. */
#define TAKE(variable, empty)                     \
    ({                                            \
        __typeof__(variable) taken_ = (variable); \
        (variable) = (empty);                     \
        taken_;                                   \
    })
#define TAKE_PTR(pointer) TAKE(pointer, NULL)
#define TAKE_FD(fd) TAKE(fd, -1)
#define TAKE_STRUCT(variable) TAKE(variable, (__typeof__(variable)){0})

/* Defines `function`p, for use as _cleanup_(functionp). */
#define DEFINE_CLEANUP(type, function)                          \
    static inline void function##p(__typeof__(type) *pointer) { \
        if (*pointer)                                           \
            function(*pointer);                                 \
    }

static inline void freep(void *pointer) {
    free(*(void **)pointer);
}

/* For tdestroy(), on a tree that does not own its keys. */
static inline void free_nothing(_unused_ void *pointer) {
}

/* Closes *fd if it is open and marks it closed, leaving errno alone. */
static inline void closep(int *fd) {
    int saved = errno;

    if (*fd >= 0)
        close(TAKE_FD(*fd));
    errno = saved;
}

DEFINE_CLEANUP(FILE *, fclose)

#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)
#define _cleanup_fclose_ _cleanup_(fclosep)

/* -errno after a failed call, in a form that compilers can see is negative. */
static inline int negative_errno(void) {
    int r = -errno;

    return r < 0 ? r : -EIO;
}

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS (1000 * NS_PER_US)
#define NS_PER_S (1000 * NS_PER_MS)
