/* For tests that decode ptgen's streams of real programs within their own process. */
#pragma once

#include "tests/unit/pt-thread.h"

#define JQ "jq", "-n", "[range(1000)] | map(tostring) | length"
#define PERL "perl", "-e", "my %h = map { $_ => 1 } 1..300; print scalar sort { $a <=> $b } keys %h"
#define ODDITIES "--long-tnt", "--deferred-tips", "--awkward", "--interrupts=3000", "--psb-period=0"

typedef struct Collector {
    FlowSink sink;
    ARRAY(FlowEvent) events;
} Collector;

Trace *open_generated(const char *directory);

/*
 * A program takes other branches in another environment, and Perl seeds its hashes at random. With
 * both fixed, a program of one thread gives the same stream in each run.
 */
#define FIXED_ENVIRONMENT \
    "env", "-i", "--chdir=/", "PATH=/usr/bin:/bin", "PERL_HASH_SEED=1", "PERL_INTERNAL_RAND_SEED=1"

#define generate(...)                                                                     \
    ({                                                                                    \
        static unsigned count_;                                                           \
        const char *directory_ = scratch(format("stream-%d-%u", __LINE__, count_++));     \
        ok(run(FIXED_ENVIRONMENT, build_path("tests/rigs/ptgen/ptgen"), "-o", directory_, \
               __VA_ARGS__));                                                             \
        open_generated(directory_);                                                       \
    })

/* The caller clears the events. */
Collector collect_flow(Trace *trace, const TraceThread *thread, DecoderChoice decoder);
