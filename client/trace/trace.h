/*
 * A Trace is a source once it has been opened: its threads, the code that they ran, and each
 * thread's streams. A stream is bytes of some kind, which mean nothing at this level. Sources fill
 * a Trace in, and everything later only reads it, apart from adding warnings. Several recordings
 * of one host make one Trace, with a TraceProcess for each.
 *
 *     source -> Trace -> decoder -> flow events -> timeline -> slices -> report or exporter
 */
#pragma once

#include "client/trace/decode-options.h"
#include "client/trace/progress.h"
#include "common/symbols/address-space.h"
#include "proto/history-file.h"
#include "proto/manifest.h"

typedef enum OffCpuState {
    OFF_CPU_BLOCKED,
    OFF_CPU_PREEMPTED, /* Still runnable. */
    OFF_CPU_UNKNOWN,   /* It may have run or waited: the history is folded or lost here. */
    OFF_CPU_STATES,
} OffCpuState;

/* The name of its slices. */
static inline const char *off_cpu_state_name(OffCpuState state) {
    return state == OFF_CPU_BLOCKED     ? STATE_BLOCKED
           : state == OFF_CPU_PREEMPTED ? STATE_PREEMPTED
                                        : STATE_UNKNOWN;
}

typedef struct OffCpu {
    uint64_t from_ns;
    uint64_t to_ns;
    OffCpuState state;
} OffCpu;

#define WHOLE_FROM_UNKNOWN UINT64_MAX

typedef struct TraceStream {
    const char *kind; /* Says which decoder reads it. In a recording, this is its file's name. */
    Bytes bytes;      /* Mapped input: nothing is promised about the bytes past its end. */
    uint64_t whole_from_ns; /* Later than the thread's start if its ring has wrapped. */
} TraceStream;

typedef struct TraceThread {
    pid_t pid;
    const ManifestThread *info;      /* The tid, the name and the times. */
    AddressSpace *space;             /* NULL if its streams hold no addresses. */
    ARRAY(TraceStream) streams;      /* None is empty. Several of one kind continue each other. */
    ARRAY(HistoryStream) history;    /* See history.h. They too continue each other. */
    ARRAY(OffCpu) off_cpu;           /* In time order. A history fills it in only beside streams. */
    ARRAY(const ManifestGap *) gaps; /* Its own and the whole process's, in time order. */
    size_t process;                  /* Its index in the trace's. */
} TraceThread;

typedef ARRAY(TraceThread) TraceThreads;

/* Adds a stream that is whole from the thread's start, unless it is empty. */
int thread_add_stream(TraceThread *thread, const char *kind, Bytes bytes);

/* The bytes of its first stream of that kind, or none. */
Bytes thread_stream(const TraceThread *thread, const char *kind);

/* The time from which `off_cpu` is complete. */
static inline uint64_t off_cpu_known_from(const TraceThread *thread) {
    return MAX(thread->info->start_ns, thread->info->switches_from_ns);
}

/* What a decoder has learnt from one stream and keeps for the next. */
typedef struct DecoderCache {
    void *object;
    void (*free)(void *object);
    const Manifest *manifest; /* It serves only the threads of this one. */
} DecoderCache;

static inline void decoder_cache_clear(DecoderCache *cache) {
    if (cache->object)
        cache->free(TAKE_PTR(cache->object));
}

typedef struct HistoryNames HistoryNames;

typedef struct TimeWindow {
    uint64_t from_ns;
    uint64_t to_ns;
} TimeWindow;

typedef ARRAY(TimeWindow) TimeWindows;

/* A time throughout which a process had this title, such as "postgres: app shop UPDATE". */
typedef struct ProcessTitle {
    TimeWindow window;
    const char *text;
} ProcessTitle;

/* A frame of a runtime, by the word that stands for it in stacks. See runtime-frames.h. */
typedef struct NamedWord {
    uint64_t word;
    const Symbol *symbol;
    uint32_t line;
} NamedWord;

typedef struct RuntimeFunction RuntimeFunction;

/* See switched-off.h. */
typedef struct OffFunction {
    const Symbol *symbol;
    uint64_t from_ns;
} OffFunction;

/* What one source holds beside its threads. Another tool's trace has one, whatever its pids. */
typedef struct TraceProcess {
    Manifest *manifest;
    const char *path;       /* Of the source. */
    AddressSpace *space;    /* Of a recording. */
    HistoryTables history;  /* Without links. Its chains are numbered as in the trace's. */
    uint32_t chains_before; /* Those of the earlier processes. */
    uint32_t chain_count;
    ARRAY(ProcessTitle) titles;      /* Oldest first. */
    ARRAY(NamedWord) named_words;    /* In the order of their words. */
    ARRAY(OffFunction) switched_off; /* Oldest first. */
    Bytes saved_perf_map;            /* The source's own, if it has one. */
} TraceProcess;

/* A binary that a recording holds. Later recordings with the same one share it. */
typedef struct SavedImage {
    const ManifestFile *file;
    Image *image;
} SavedImage;

typedef struct Trace {
    DecodeOptions options;
    TimeWindow window; /* What --from and --to come to, once the timeline has worked that out. */
    Progress progress;

    /*
     * That of the first process, which is the one that crashed or fired a trigger, if any did.
     * Sources other than recordings fill in what they know.
     */
    Manifest manifest;
    ARRAY(TraceProcess) processes; /* Never empty. */
    bool off_cpu_unknown;   /* Its format has no context switches, so waits look like work. */
    bool kernel_lacks_code; /* The kernel was traced too, but its code is not here. */
    SymbolPool *symbols;
    TraceThreads threads;                  /* By tid, and then by time. */
    RuntimeFunction *runtime_functions;    /* A hash table. */
    struct PartialSymbol *partial_symbols; /* Likewise. */
    ChainLinks links;                      /* Of all histories, one after another. */
    HistoryNames *history_names;           /* The cache of history-names.h. */
    Strings warnings; /* Damage that was stepped over, for the user to hear of. */
    Strings texts;    /* See trace_keep_text(). */
    ARRAY(AddressSpace *) spaces;
    ARRAY(Image *) images;
    ARRAY(SavedImage) saved_images;
    ARRAY(Bytes) mapped_files;
    ARRAY(PerfMap *) perf_maps;
    Kallsyms *kallsyms;
    ARRAY(Buffer) buffers;                     /* Whatever a source had to copy. */
    const struct DecoderType *const *decoders; /* Those that may read it. Ends with NULL. */
    DecoderCache decoder_cache;                /* There is room for one decoder's. */
    _Atomic uint64_t slow_path_bytes; /* How many a decoder's fast path has had to pass up. */
} Trace;

static inline const TraceProcess *thread_process(const Trace *trace, const TraceThread *thread) {
    return &trace->processes.items[thread->process];
}

static inline const Manifest *thread_manifest(const Trace *trace, const TraceThread *thread) {
    return thread_process(trace, thread)->manifest;
}

static inline pid_t process_pid(const TraceProcess *process) {
    return process->manifest->process.pid;
}

/* The one that a source is filling in. */
static inline TraceProcess *trace_newest_process(Trace *trace) {
    return &trace->processes.items[trace->processes.count - 1];
}

/* Whether it is a recording of the kind that has a HISTORY_FILE, even if that was lost. */
static inline bool manifest_has_history(const Manifest *manifest) {
    return manifest->version >= 2;
}

/* Whether any of its recordings is. */
static inline bool trace_has_history(const Trace *trace) {
    return ARRAY_FIND(process, &trace->processes, manifest_has_history(process->manifest));
}

/*
 * The title that the process had for over half of the window, which may be a single moment. NULL if
 * that is not known, or if the options withhold it.
 */
const char *process_title_in(const TraceProcess *process, TimeWindow window);

/* How much of the time between these two lies in the window. */
static inline uint64_t trace_time_in_window(const Trace *trace, uint64_t from_ns, uint64_t to_ns) {
    from_ns = MAX(from_ns, trace->window.from_ns);
    to_ns = MIN(to_ns, trace->window.to_ns);
    return to_ns > from_ns ? to_ns - from_ns : 0;
}

int trace_new(Trace **ret);

void trace_free(Trace *trace);
DEFINE_CLEANUP(Trace *, trace_free)

/* A copy that lives as long as the trace, or NULL without memory. For sources, while they read. */
const char *trace_keep_text(Trace *trace, const char *text);

/* As address_space_new(), for a space that lives as long as the trace. NULL without memory. */
AddressSpace *trace_add_space(Trace *trace, const Regions *mappings);

/* Adds a process with an empty manifest. */
int trace_add_process(Trace *trace);

/* Gives each thread of the newest process a TraceThread in `space`, with gaps but no streams yet.
 */
int trace_add_threads(Trace *trace, AddressSpace *space);

void trace_sort_threads(Trace *trace);

/* Forgets the other threads. */
void trace_keep_threads(Trace *trace, bool (*wanted)(const Trace *, const TraceThread *));

/* The thread that had this tid at that time, or else the first to have it. NULL if none did. */
TraceThread *trace_find_thread(Trace *trace, pid_t tid, uint64_t time_ns);

/* That of the first process that has one, or NULL. */
const ManifestAlert *trace_alert(const Trace *trace);

/* The thread that the waker was at that time. NULL if it is none of these. */
TraceThread *trace_find_waker(Trace *trace, const Waker *waker, uint64_t time_ns);

/* The process that had this pid at that time, or else one that had it. NULL if none did. */
const TraceProcess *trace_find_process(const Trace *trace, pid_t pid, uint64_t time_ns);

/*
 * How far back from its end every thread is whole, in the streams of one kind or with NULL in all.
 * 0 if no ring has wrapped, or it is unknown.
 */
uint64_t trace_wrapped_coverage_ns(const Trace *trace, const char *kind);
