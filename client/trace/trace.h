/*
 * A source, opened: each thread's raw streams and all that is needed to decode them.
 *
 *     source -> Trace -> engine decoder -> flow events -> stack builder -> slices -> exporter
 */
#pragma once

#include "client/trace/address-space.h"
#include "client/trace/decode-options.h"
#include "client/trace/progress.h"
#include "proto/manifest.h"

typedef struct OffCpu {
    uint64_t from_ns;
    uint64_t to_ns;
    bool preempted; /* Still runnable, as against blocked. */
} OffCpu;

typedef struct TraceThread {
    pid_t pid;
    const ManifestThread *info; /* The tid, the name and the times. */
    AddressSpace *space;        /* NULL if its streams hold no addresses. */
    Bytes pt; /* Mapped input: nothing is promised about the bytes past its end. */
    Bytes samples;
    Bytes waits;
    ARRAY(Bytes) trail; /* Its TrailEvents, in pieces. */
    Bytes trail_names;
    Bytes camtrail;
    Bytes camtrail_index;
    ARRAY(OffCpu) off_cpu;           /* In time order. */
    ARRAY(const ManifestGap *) gaps; /* Its own and the whole process's, in time order. */
} TraceThread;

/* Something that a later stage keeps for as long as the trace lives. */
typedef struct Attachment {
    void *object;
    void (*free)(void *object);
} Attachment;

static inline void attachment_clear(Attachment *attachment) {
    if (attachment->object)
        attachment->free(TAKE_PTR(attachment->object));
}

typedef struct Trace {
    DecodeOptions options;
    Progress progress;
    Manifest manifest;    /* Sources other than recordings fill in what they know. */
    bool off_cpu_unknown; /* Its format has no context switches, so waits look like work. */
    SymbolPool *symbols;
    ARRAY(TraceThread) threads; /* By tid, and then by time. */
    Strings warnings;           /* Damage that was stepped over, for the user to hear of. */
    Strings texts;              /* See trace_keep_text(). */
    ARRAY(AddressSpace *) spaces;
    ARRAY(Image *) images;
    ARRAY(Bytes) mapped_files;
    Bytes saved_perf_map; /* The source's own, if it has one. */
    ARRAY(PerfMap *) perf_maps;
    ARRAY(Buffer) buffers; /* Whatever a source had to copy. */
    Attachment pt_pool;
    _Atomic uint64_t pt_slow_bytes; /* How many libipt has decoded. */
} Trace;

int trace_new(Trace **ret);

void trace_free(Trace *trace);
DEFINE_CLEANUP(Trace *, trace_free)

/* A copy that lives as long as the trace, or NULL without memory. For sources, while they read. */
const char *trace_keep_text(Trace *trace, const char *text);

/* Gives each thread of the manifest a TraceThread in `space`, with its gaps but no streams yet. */
int trace_add_threads(Trace *trace, AddressSpace *space);

/* Forgets the other threads. */
void trace_keep_threads(Trace *trace, bool (*wanted)(const Trace *, const TraceThread *));

/* The thread that had this tid at that time, or else the first to have it. NULL if none did. */
TraceThread *trace_find_thread(Trace *trace, pid_t tid, uint64_t time_ns);
