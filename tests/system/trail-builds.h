/* The ways to build with libpttrail, for tests that must hold for each. */
#pragma once

#include "tests/support/trail.h"

typedef struct TrailBuild {
    bool sites; /* The flags of pttrail-gcc or pttrail-clang, and not those of pttrail. */
    bool clang;
    bool pie;
} TrailBuild;

enum { TRAIL_BUILDS = 8 };

extern const TrailBuild trail_builds[TRAIL_BUILDS];

#define FOR_EACH_BUILD(build) \
    for (const TrailBuild *(build) = trail_builds; (build) < trail_builds + TRAIL_BUILDS; (build)++)

/* Compiles one of tests/programs with -O2 -g. The result's name tells how it was built. */
#define build_as(build, source, ...) build_as_argv(build, source, ARGV("-O2", "-g", ##__VA_ARGS__))
const char *build_as_argv(const TrailBuild *build, const char *source,
                          const char *const *arguments);
