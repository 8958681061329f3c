/* What an engine's folder in client/decode/ gives the rest of the client. */
#pragma once

#include "client/timeline/slice.h"

/* A kind of stream that recordings hold. */
typedef struct StreamFile {
    const char *name;
    bool shared; /* It lies beside the manifest and serves all threads. */

    /* See TraceStream. NULL if it is always whole. */
    uint64_t (*whole_from)(const Trace *trace, const TraceThread *thread);
} StreamFile;

/* What streams say about a thread without context switches. The highest value wins. */
typedef enum Activity {
    ACTIVITY_NONE_SEEN,
    ACTIVITY_POSSIBLE, /* It could have run without leaving a mark. */
    ACTIVITY_ASLEEP,
    ACTIVITY_RAN,
} Activity;

typedef struct DecoderType {
    const char *engine;
    StreamFile files[3]; /* Ends with a NULL name. Empty if only other tools record this. */

    /* Fills in the rest of a track that has its thread and engine. False if it would be empty. */
    bool (*describe)(const Trace *trace, Track *track);

    /* These may be NULL. The second alters a recording's mappings, which are oldest first. */
    Activity (*activity)(const Trace *trace, const TraceThread *thread);
    int (*patch_code)(const Manifest *manifest, Regions *mappings);

    /* May be NULL. A sentence on why no thread was seen to run, or NULL if it knows no cause. */
    const char *(*explain_silence)(const Trace *trace);
} DecoderType;
