/*
 * Turns a thread's samples and waits into flow events, whichever format they come from.
 *
 * The waits say exactly when a thread ran, and it is sampled once in every period of that running
 * time. So a sample stands for the CPU time on either side of it, however many bursts that is
 * spread over, and for no time off the CPU. Running time that no sample stands for is left blank.
 */
#pragma once

#include "client/timeline/flow.h"
#include "client/trace/trace.h"
#include "common/symbols/unwind.h"

typedef enum SpellKind {
    SPELL_SAMPLE, /* It has no length. */
    SPELL_RUNNING,
    SPELL_BLOCKED,
    SPELL_PREEMPTED,
    SPELL_LOST,
    SPELL_END, /* Of the thread. It has only a `loss`. */
} SpellKind;

/* A part of a thread's time of which a source knows something. */
typedef struct Spell {
    SpellKind kind;
    uint64_t from_ns;
    uint64_t to_ns;
    TotalKind total;
    uint32_t count; /* For a total. */

    /* Only from next_mark(). */
    uint64_t cpu_ns;  /* The time since the source's start that lies outside every spell. */
    const char *loss; /* Why this is SPELL_LOST, or else why samples are missing before it. */
} Spell;

typedef struct SampleSource SampleSource;

/*
 * A source gives two lists, each in time order. How a stretch of CPU time is shared out depends on
 * the sample that ends it, so the marks are read ahead of the waits that lie between them.
 */
struct SampleSource {
    /* Samples; and what no sample reaches across, which is folded totals, losses and the end. */
    void (*next_mark)(SampleSource *source, Spell *ret);
    bool (*next_wait)(SampleSource *source, Spell *ret); /* False after the last. */

    /* The stack of the latest from either list. It has no frames if none is known. */
    int (*mark_stack)(SampleSource *source, Backtrace *stack);
    int (*wait_stack)(SampleSource *source, Backtrace *stack);

    uint64_t start_ns;
    uint64_t reach_ns;       /* The CPU time that a lone sample stands for, on either side. */
    uint64_t neighbours_ns;  /* Samples that are closer than this share all that lies between. */
    bool preemption_is_held; /* It shows under the sample that stands for the time around it. */
};

int sampled_timeline_write(Trace *trace, const TraceThread *thread, SampleSource *source,
                           FlowSink *sink, Error *error);
