/* Flow events: what an engine's decoder saw one thread do, before anyone works out its stack. */
#pragma once

#include "common/error.h"
#include "common/symbols/symbol.h"

typedef enum FlowKind {
    /* From engines that see every call. `address` is where execution went; `symbol` is its name. */
    FLOW_CALL, /* `from` is the return address, which lies in the caller. */
    FLOW_RETURN,
    FLOW_JUMP,   /* Only if it leaves the function that it is in. `from` is the jump. */
    FLOW_RESUME, /* Tracing starts, or starts again after FLOW_LEAVE or FLOW_GAP. */
    FLOW_LEAVE,  /* `symbol` is the state: syscall, interrupt or filtered. `from` is where it should
                    come back, or 0 if unknown; anywhere else is a signal, an exec or the like. */

    FLOW_UNSEEN, /* Like FLOW_LEAVE, into code that cannot be followed: a gap with a `cause`, but
                    one that the open frames outlast. */
    FLOW_RUN,    /* Only with --inline: the instructions from `address` to the one at `from` ran. */

    /* From samplers: a FLOW_FRAME for each frame, outermost first, then one of the next four. */
    FLOW_FRAME,
    FLOW_SAMPLE, /* Those frames are the stack from now on, as a sample on the CPU shows. */
    FLOW_WAIT,   /* The same for a stack off the CPU. Its last frame is the state. */
    FLOW_HOLD,   /* The same on the CPU, carried over from a sample at another time. */
    FLOW_TOTAL,  /* They are the stack of `count` samples or waits, which add up to `until_ns`. */
    FLOW_IDLE,   /* The last stack holds no longer, and nothing is known until the next. */

    /* Only on a Track that is `by_stack_pointer`: see client/timeline/nesting.h. */
    FLOW_INLINE,
    FLOW_ENTRY,
    FLOW_SPAN_BEGIN,
    FLOW_SPAN_END,
    FLOW_SWITCHED_OFF,
    FLOW_OFF_CPU,
    FLOW_ON_CPU,
    FLOW_THROW,
    FLOW_LANDING,
    FLOW_SUSPEND,
    FLOW_SWITCH,
    FLOW_NEW_STACK,

    FLOW_GAP, /* Something was lost from now until the next event; `cause` says what. */
    FLOW_END, /* The stream is over: always the last event. */
} FlowKind;

/* A total stands for many samples or waits. Its length and their number are true, but not its
 * place. */
typedef enum TotalKind {
    TOTAL_NONE,
    TOTAL_COUNTED_WAITS, /* Short ones, somewhere between the stacks before and after it. */
    TOTAL_FOLDED_WAITS,  /* These two lie end to end over an old period, in no true order. */
    TOTAL_FOLDED_SAMPLES,
} TotalKind;

typedef struct FlowEvent {
    uint64_t time_ns; /* Never goes back within a stream. */
    union {
        uint64_t address;
        uint64_t until_ns;
    };
    union {
        uint64_t from; /* On a Track that is `by_stack_pointer`, the stack pointer. */
        uint64_t count;
    };
    union {
        const Symbol *symbol;
        const char *cause; /* Lives as long as the Trace. */
    };
    FlowKind kind;
    union {
        uint32_t site;    /* With a stack pointer: identifies the code that reported an entry. */
        uint32_t total;   /* TotalKind */
        uint32_t inlined; /* For a landing or a jump: how many inlined calls it can lie in. */
    };
} FlowEvent;

static inline bool flow_events_equal(const FlowEvent *a, const FlowEvent *b) {
    return a->kind == b->kind && a->time_ns == b->time_ns && a->address == b->address &&
           a->from == b->from && a->symbol == b->symbol;
}

/* How far the times of a stream can be trusted. Outputs must not pass one kind off as another. */
typedef enum TimeQuality {
    TIME_MEASURED, /* To within a few cycles or MTC ticks. */
    TIME_COARSE,   /* Measured now and then; events in between share a time. */
    TIME_SAMPLED,  /* A frame is taken to last from one sample to the next. */
    TIME_ENTRIES,  /* Entries are measured; a call lasts until one shows that it is over. */
    TIME_NONE,     /* Only the order is known; times count events. */
} TimeQuality;

/* The word that outputs use for it. */
static inline const char *time_quality_name(TimeQuality quality) {
    static const char *const names[] = {
        [TIME_MEASURED] = "measured", [TIME_COARSE] = "coarse", [TIME_SAMPLED] = "sampled",
        [TIME_ENTRIES] = "entries",   [TIME_NONE] = "untimed",
    };

    return names[quality];
}

typedef struct FlowSink FlowSink;

/* Takes one stream's events, a batch at a time. A negative return ends the decoding. */
struct FlowSink {
    int (*write)(FlowSink *sink, const FlowEvent *events, size_t count, Error *error);
};

enum { FLOW_BATCH_EVENTS = 1024 };

/* Gathers single events into batches. After a failure it drops them, and `result` tells. */
typedef struct FlowWriter {
    FlowSink *sink;
    Error *error;
    int result;
    size_t count;
    FlowEvent events[FLOW_BATCH_EVENTS];
} FlowWriter;

static inline int flow_flush(FlowWriter *writer) {
    if (writer->count > 0 && writer->result >= 0)
        writer->result =
            writer->sink->write(writer->sink, writer->events, writer->count, writer->error);
    writer->count = 0;
    return writer->result;
}

/*
 * It copies a member at a time. To copy a struct with unions whole, gcc builds it on the stack, and
 * reading it back from there stalls the CPU for longer than all the rest takes.
 */
static inline void flow_emit(FlowWriter *writer, FlowEvent event) {
    FlowEvent *slot = &writer->events[writer->count++];

    slot->time_ns = event.time_ns;
    slot->address = event.address;
    slot->from = event.from;
    slot->symbol = event.symbol;
    slot->kind = event.kind;
    slot->site = event.site;
    if (unlikely(writer->count == FLOW_BATCH_EVENTS))
        flow_flush(writer);
}
