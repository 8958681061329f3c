/*
 * libpttrail records a program's calls for pttrace. Building with
 *
 *     cc prog.c $(pkg-config --cflags --libs pttrail-gcc)
 *
 * or with pttrail-clang is enough for that. This header is for spans that you place by hand, and
 * for language runtimes.
 *
 * Any thread and any signal handler may call these functions. They leave errno alone, and all but
 * pttrail_name() do nothing while nothing records.
 */
#ifndef PTTRAIL_H
#define PTTRAIL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Leaves a function out of the recording. */
#ifdef __clang__
#define PTTRAIL_SKIP \
    __attribute__((no_instrument_function, xray_never_instrument, patchable_function_entry(0)))
#else
#define PTTRAIL_SKIP __attribute__((no_instrument_function))
#endif

typedef uint32_t pttrail_name_t;

/*
 * Interns a copy of `text`: the same text always gives the same name, which holds for the life of
 * the process and in its forks. Text past 1,023 bytes is cut. After 4 MiB or 196,608 names, new
 * ones are all 0, which shows as "[unnamed]".
 */
pttrail_name_t pttrail_name(const char *text);

/* A span. Ending one also ends any that were begun inside it. */
void pttrail_begin(pttrail_name_t name);
void pttrail_end(pttrail_name_t name);

/*
 * Says that the calling function has been entered. It needs no exit: it lasts until the thread's
 * next event that is not deeper in the stack.
 */
void pttrail_enter(pttrail_name_t name);

/* The same for a runtime that has a stack of its own. Deeper frames must have lower addresses. */
void pttrail_enter_at(pttrail_name_t name, const void *stack_pointer);

/* Asks the daemon for a recording, within the session's rate limit. Does not wait for it. */
void pttrail_snapshot(const char *reason);

PTTRAIL_SKIP static inline void pttrail_end_scope(const pttrail_name_t *name) {
    pttrail_end(*name);
}

#define PTTRAIL_PASTE_(a, b) a##b
#define PTTRAIL_PASTE(a, b) PTTRAIL_PASTE_(a, b)

/* A span from here to the end of the block. */
#define PTTRAIL_SCOPE(name)                                                \
    __attribute__((cleanup(pttrail_end_scope)))                            \
    const pttrail_name_t PTTRAIL_PASTE(pttrail_scope_, __LINE__) = (name); \
    pttrail_begin(PTTRAIL_PASTE(pttrail_scope_, __LINE__))

#ifdef __cplusplus
}
#endif

#endif
