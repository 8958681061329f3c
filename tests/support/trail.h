/* What the tests of the trail engine share. */
#pragma once

#include "common/array.h"
#include "tests/support/daemon.h"

#define SCENES program("trail-scenes")

/* Runs a compiler with pkg-config's flags. Returns the output, which is scratch(name). */
#define build_with_pttrail(name, ...)                                                    \
    (ok(run(source_path("tests/programs/with-pttrail.sh"), build_path("client/runtime"), \
            __VA_ARGS__, "-o", scratch(name))),                                          \
     scratch(name))

/* Has a trail-scenes that serves play one. */
void play(Child *target, const char *scene);

typedef struct TrailCall {
    pid_t tid;
    size_t depth;
    const char *name;   /* Without parameters. */
    const char *parent; /* Empty if there is none, or if its entry is not in the recording. */
} TrailCall;

typedef struct TrailCalls {
    ARRAY(TrailCall) all; /* One thread after another. */
    size_t gaps;
    const char *warnings;
} TrailCalls;

/* From the result of `ptctl decode --format events`. */
const TrailCalls *calls_from(Result decoded);
const TrailCalls *calls_of(const char *source);

/* The calls as "main(a(b b) c)", with " | " between threads. */
const char *outline(const TrailCalls *calls);

#define assert_outline(calls, expected)                                                       \
    do {                                                                                      \
        const char *seen_ = outline(calls), *wanted_ = (expected);                            \
        cr_assert(streq(seen_, wanted_), "expected\n%s\nbut found\n%.4000s", wanted_, seen_); \
    } while (0)

/* How often `parent`, or with NULL anything, calls `name`. */
size_t count_calls(const TrailCalls *calls, const char *parent, const char *name);

#define assert_count(calls, parent, name, expected)                                     \
    do {                                                                                \
        size_t seen_ = count_calls(calls, parent, name), wanted_ = (expected);          \
        cr_assert_eq(seen_, wanted_, "%zu calls of %s, not %zu", seen_, name, wanted_); \
    } while (0)
