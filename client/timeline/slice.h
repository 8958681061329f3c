/* Slices: one thread's calls as nested begins and ends, ready to be written or added up. */
#pragma once

#include "client/timeline/flow.h"
#include "client/trace/trace.h"

typedef enum SliceKind {
    SLICE_BEGIN,
    SLICE_END,    /* Of the innermost open slice, whose symbol and depth it repeats. */
    SLICE_SAMPLE, /* A sample was taken now; the open slices are its stack. */
    SLICE_WAIT,   /* The same for a stack that was taken off the CPU. */
    SLICE_TOTAL, /* The same for `count` of either, which add up to `until_ns`. It has no symbol. */
    SLICE_GAP,   /* Inside any open slices. `cause` says why, and `until_ns` for how long. */
    SLICE_RUN,   /* A FLOW_RUN, up to `last_address`. It goes no further than inline-frames.h. */
} SliceKind;

/* How we know that a slice begins or ends here. */
typedef enum SliceEvidence {
    SEEN_CALL,     /* A call or a return was executed. */
    SEEN_JUMP,     /* A jump into another function took this frame's place. */
    SEEN_SAMPLE,   /* It appeared in a sampled stack, or went from it. */
    SEEN_STATE,    /* The thread entered or left the kernel or the CPU. */
    SEEN_INFERRED, /* It began before the trace, outlasts it, or was abandoned. */
    SEEN_INLINED,  /* Execution entered or left code that was inlined: there was no call. */
    SEEN_LANDING,  /* A jump into the middle of a function, which is therefore no call. */
    SEEN_CLIPPED,  /* --from or --to cuts it here. */
} SliceEvidence;

typedef struct SliceEvent {
    uint64_t time_ns; /* Never goes back within a track. */
    union {
        uint64_t address;
        uint64_t until_ns;
    };
    union {
        const Symbol *symbol;
        const char *cause;
        uint64_t last_address;
        uint64_t count;
    };
    uint32_t depth;   /* 0 is outermost. */
    uint8_t kind;     /* SliceKind */
    uint8_t evidence; /* SliceEvidence */
    uint8_t total;    /* TotalKind. Only for a SLICE_TOTAL. */
} SliceEvent;

/* What pictures call a SLICE_TOTAL, which they show inside the slices of its stack. */
#define TOTAL_NAME "[total]"

/* Must give the same events each time. Damage becomes gaps: only memory or the sink can fail. */
typedef int FlowDecoder(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error);

/* One thread as one engine saw it. */
typedef struct Track {
    const TraceThread *thread;
    const char *engine;
    TimeQuality time_quality;
    bool last_of_thread;   /* If not, the next track shows this thread through another engine. */
    bool by_stack_pointer; /* Its events nest by that, and not by where they land. */
    bool slow;             /* Decoding it twice is worth avoiding. */
    uint64_t bytes;        /* What the decoder's progress counts up to. */
    FlowDecoder *decode;
} Track;

typedef struct SliceSink SliceSink;

/*
 * For a sink that can take a stretch's slices before the frames around them are known, and put
 * those in front afterwards. See stretch.h. Until then, depths count only the frames known so far.
 */
typedef struct Drafting {
    uint32_t max_depth; /* A draft that turns out to go deeper is of no use to it. */

    int (*begin)(SliceSink *sink, uint64_t start_ns, Error *error);

    /* Either ends the draft. After -ENOBUFS from the first, it is as after the second. */
    int (*accept)(SliceSink *sink, const SliceEvent *outer, size_t count, Error *error);
    void (*discard)(SliceSink *sink);
} Drafting;

/* An exporter or a report. Tracks come one after another, and each closes all that it opens. */
struct SliceSink {
    int (*begin_track)(SliceSink *sink, const Track *track, Error *error);
    int (*write)(SliceSink *sink, const SliceEvent *events, size_t count, Error *error);
    int (*finish)(SliceSink *sink, Error *error);
    void (*free)(SliceSink *sink);
    const Drafting *drafting; /* Or NULL. */
    bool ignores_addresses;   /* Those of begins and ends, which then need not be kept for it. */
};

static inline void slice_sink_free(SliceSink *sink) {
    sink->free(sink);
}
DEFINE_CLEANUP(SliceSink *, slice_sink_free)
