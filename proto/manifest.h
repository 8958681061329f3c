/*
 * manifest.json, the table of contents of a recording. docs/recording-format.md describes the whole
 * directory. Times are nanoseconds on RECORDING_CLOCK.
 */
#pragma once

#include <sys/types.h>

#include "common/clock.h"
#include "common/schema.h"
#include "proto/history-events.h"

enum { RECORDING_FORMAT_VERSION = 2 };

#define MANIFEST_FILE "manifest.json"
#define HISTORY_FILE "history.bin"   /* As in proto/history-file.h. From version 2. */
#define SIDEBAND_FILE "sideband.bin" /* perf records; in version 1, the context switches too */
#define PERF_MAP_FILE "perf.map"
#define PERF_MAP_NAME_FORMAT "perf-%d.map" /* Of its original, in /tmp. */
#define TRAIL_NAMES_FILE "trail-names.bin" /* As in proto/trail.h. */
#define IMAGES_DIRECTORY "images"
#define THREADS_DIRECTORY "threads"

/* In a thread's directory, each oldest first. */
#define PT_FILE "auxdata.bin"  /* Intel PT packets; may start in the middle of one */
#define TRAIL_FILE "trail.bin" /* TrailEvents */

/* Likewise, in version 1 alone. */
#define SAMPLES_FILE "samples.bin" /* perf samples, taken at a fixed rate of CPU time */
#define WAITS_FILE "waits.bin"     /* perf samples, taken on leaving the CPU; RECORD_ASLEEP */

typedef struct Cpu {
    char *vendor;
    uint32_t family;
    uint32_t model;
    uint32_t stepping;
} Cpu;

typedef struct Host {
    char *name;
    char *kernel;
    Cpu cpu;
} Host;

typedef struct AddressRange {
    uint64_t start;
    uint64_t end; /* Exclusive. */
} AddressRange;

typedef ARRAY(AddressRange) AddressRanges;

/* What the pt engine asked of the CPU, and what a decoder must know about that CPU. */
typedef struct PtSettings {
    uint64_t config; /* perf_event_attr.config */
    uint64_t buffer_bytes;
    bool tsc;
    bool mtc;
    bool cyc;
    bool return_compression;
    uint32_t mtc_period;
    uint32_t max_nonturbo_ratio;
    uint32_t tsc_art_numerator;   /* CPUID 0x15 EBX */
    uint32_t tsc_art_denominator; /* CPUID 0x15 EAX */
    AddressRanges filters;        /* Only these were traced; none means everything. */
} PtSettings;

typedef struct SampleSettings {
    uint32_t frequency; /* Samples for each second of a thread's CPU time. */
    uint64_t buffer_bytes;
    uint64_t sample_type;   /* PERF_SAMPLE_*, for SAMPLES_FILE and WAITS_FILE alike */
    uint64_t register_mask; /* PERF_REG_X86_* bits */
    uint32_t stack_bytes;
} SampleSettings;

typedef struct ManifestHistory {
    uint64_t length_ns; /* As --history and --memory set them. */
    uint64_t memory_bytes;
    bool hooked; /* It came from the shared hooks, and not from each thread's perf events. */
    uint64_t lost_events;
    uint64_t detail_from_ns; /* Before this, short events may be folded. 0 if none are. */
} ManifestHistory;

/* A function that the budget has switched off. From then on its time counts as its callers'. */
typedef struct SwitchedOff {
    uint64_t address;
    uint64_t from_ns;
} SwitchedOff;

typedef struct TrailSettings {
    uint64_t buffer_bytes;
    uint32_t overhead; /* As parse_percentage() gives it. 0 if the process has no patch sites. */
    ARRAY(SwitchedOff) switched_off; /* Oldest first. */
} TrailSettings;

typedef enum TriggerKind {
    TRIGGER_NONE,
    TRIGGER_PROGRAM, /* pttrail_snapshot() */
    TRIGGER_CALL,
    TRIGGER_SLOW,
    TRIGGER_EXIT,
    TRIGGER_STALL,
    TRIGGER_CRASH,
} TriggerKind;

extern const char *const trigger_kind_names[];

/* The hit that made a recording. */
typedef struct ManifestTrigger {
    TriggerKind kind;
    pid_t tid;
    uint64_t time_ns;
    uint64_t suppressed; /* Hits since the previous recording that made none. */

    /* TRIGGER_CALL and TRIGGER_SLOW */
    char *function;
    uint64_t address;
    ARRAY(uint64_t) arguments; /* The first six integer ones. */
    uint64_t goroutine;        /* Its address, if the function is Go's. */

    /* TRIGGER_SLOW and TRIGGER_STALL */
    uint64_t start_ns;
    uint64_t duration_ns;
    uint64_t threshold_ns;
    bool unfinished; /* It had not ended by `time_ns`. */

    /* TRIGGER_EXIT and TRIGGER_CRASH */
    bool status_known;
    int32_t exit_code;
    int32_t signal;
} ManifestTrigger;

/* For this time, the process ran an int3 in place of this instruction, wherever the file was. */
typedef struct ManifestProbe {
    char *path; /* As in its mappings. */
    uint64_t offset;
    uint64_t from_ns;
    uint64_t to_ns; /* 0 while it is in place. */
} ManifestProbe;

typedef ARRAY(ManifestProbe) ManifestProbes;

extern const char *const waker_kind_names[];

/* Who sent the signal that ended a process. Only a WAKER_THREAD has the rest. */
typedef struct ManifestSender {
    WakerKind kind;
    pid_t pid;
    char *name;
} ManifestSender;

/* An instruction that could not be carried out, and that no handler made up for. */
typedef struct ManifestFault {
    int32_t signal; /* 0 for none. A handler may have ended the process in another way. */
    int32_t code;   /* As in siginfo_t */
    uint64_t address;
    uint64_t time_ns; /* A MARK_FAULT from before this time is of an earlier one. */
    bool is_near_stack_pointer;
} ManifestFault;

/* How a process ended. All but the status needs the hooks. */
typedef struct ManifestDeath {
    bool status_known;
    int32_t exit_code;
    int32_t signal;
    bool by_oom_killer;
    ManifestSender sender;
    ManifestFault fault;
    pid_t tid;     /* The thread that is to blame, or 0. */
    MarkKind mark; /* Which of its marks in HISTORY_FILE has the stack. */
} ManifestDeath;

/* Anything but success, and the signals by which one asks a process to end. */
bool death_is_crash(const ManifestDeath *death);

typedef struct ManifestProcess {
    pid_t pid;
    pid_t inner_pid; /* As the process sees itself. */
    uid_t uid;
    char *name;
    uint64_t exit_ns; /* 0 while it lives. */
    pid_t parent_pid; /* 0 if it is not known. */
} ManifestProcess;

enum { INCIDENT_ID_DIGITS = 16 };

/* The recordings that one request, trigger or alert made. They have the same `frozen_at`. */
typedef struct ManifestIncident {
    char *id;      /* INCIDENT_ID_DIGITS in lower-case hexadecimal. NULL in version 1. */
    uint32_t size; /* How many were asked for. Some may have failed. */
} ManifestIncident;

/* The alert that asked for a recording, or armed its trigger, in its sender's words. */
typedef struct ManifestAlert {
    char *starts_at; /* RFC 3339 */
    char *fingerprint;
    Labels annotations;
    char *generator_url;
} ManifestAlert;

/* The most text in one, with the keys of its annotations. */
enum { MAX_ALERT_BYTES = 16 * KIB };

/* A tid can appear again, after the kernel has reused it or after an exec. */
typedef struct ManifestThread {
    pid_t tid;
    char *name;
    char *directory;   /* "threads/TID", or "threads/TID.N" for a tid seen before */
    uint64_t start_ns; /* When recording of this thread began. */
    uint64_t end_ns;   /* When it exited, or the rings were frozen. */
    /* The oldest time from which each kind of data is complete. */
    uint64_t samples_from_ns;
    uint64_t waits_from_ns;
    uint64_t switches_from_ns;
} ManifestThread;

/* Executable memory. A later mapping replaces whatever earlier ones it overlaps. */
typedef struct ManifestMapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;   /* Of `start` within the image. */
    uint64_t since_ns; /* 0 if it was there before recording began. */
    char *path;        /* As the process sees it, "[vdso]", or "//anon". */
    char *image;       /* The file in the recording that holds its bytes, or NULL. */
    char *missing;     /* Why there is no image, or NULL. */
} ManifestMapping;

typedef ARRAY(ManifestMapping) ManifestMappings;

typedef enum GapKind {
    GAP_PT_PAUSED,     /* PT was off for an earlier snapshot; no packet says so. */
    GAP_SIDEBAND_LOST, /* Mappings and threads may have been missed. */
    GAP_THREAD_MISSED, /* A thread was not recorded, or its history was dropped. */
    GAP_RESTART,       /* An earlier daemon recorded the process, and that history ended with it. */
    GAP_HISTORY_LOST,  /* The history worker died or hung. */
    GAP_EVENTS_LOST,   /* It fell behind. HISTORY_FILE marks each thread's stretches. */
} GapKind;

/* A pause that a snapshot asked for is no mishap. */
static inline bool gap_is_loss(GapKind kind) {
    return kind != GAP_PT_PAUSED;
}

typedef struct ManifestGap {
    GapKind kind;
    pid_t tid; /* 0 if it is not about one thread. */
    uint64_t from_ns;
    uint64_t to_ns;
    char *cause;
} ManifestGap;

typedef ARRAY(ManifestGap) ManifestGaps;

/* The short-lived processes of one name in the recording's group, which have no recordings. */
typedef struct ManifestFolded {
    char *name;
    uint64_t count;
    uint64_t failed; /* By a signal, or with an exit code other than 0. */
    uint64_t life_ns;
    uint64_t cpu_ns;
} ManifestFolded;

typedef struct ManifestFile {
    char *path;
    uint64_t size;
    char *checksum;
} ManifestFile;

typedef struct Manifest {
    uint32_t version;
    char *session;
    char *unit;
    char *group;
    char *reason;
    Labels labels;
    ManifestIncident incident;
    ManifestAlert alert;
    Host host;
    ClockReading frozen_at; /* The moment that the recording ends. */
    uint64_t paused_ns;     /* For how long the rings stood still. */
    TscConversion tsc;
    uint64_t covered_ns; /* How far back from its end every thread's history reaches; 0: unknown. */
    Strings engines;
    PtSettings pt;
    SampleSettings sample;
    TrailSettings trail;
    ManifestHistory history;
    ManifestTrigger trigger;
    ManifestProbes probes;
    ManifestProcess process;
    ManifestDeath death;
    ARRAY(ManifestThread) threads;
    ManifestMappings mappings; /* Oldest first. */
    ManifestGaps gaps;
    ARRAY(ManifestFolded) folded;
    Strings notes;
    ARRAY(ManifestFile) files; /* All but the manifest itself. */
} Manifest;

DECLARE_SCHEMA(Manifest, manifest)
DECLARE_SCHEMA(Host, host)
DECLARE_SCHEMA(ManifestTrigger, manifest_trigger)
DECLARE_SCHEMA(ManifestAlert, manifest_alert)
DECLARE_SCHEMA(ManifestDeath, manifest_death)
DECLARE_SCHEMA(PtSettings, pt_settings)
DECLARE_SCHEMA(ManifestGap, manifest_gap)

/* Reads and checks a recording's manifest. No path in it leads outside the directory. */
int manifest_load(int dir_fd, Manifest *ret, Error *error);

/* Writes a new MANIFEST_FILE, without syncing it. */
int manifest_save(const Manifest *manifest, int dir_fd, Error *error);

typedef struct Checksum {
    char text[33]; /* XXH3-128, as `xxhsum -H2` prints it */
} Checksum;

Checksum checksum_of(Bytes bytes);

int manifest_add_file(Manifest *manifest, const char *path, uint64_t size,
                      const Checksum *checksum);
