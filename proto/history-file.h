/*
 * HISTORY_FILE: what each thread did, as entries in time order, and the stacks that they refer to.
 * Time between two entries was spent on the CPU. The worker keeps entries in memory in the same
 * encoding. docs/recording-format.md describes the bytes.
 */
#pragma once

#include <sys/types.h>

#include "common/cursor.h"
#include "proto/history-events.h"

typedef enum EntryKind {
    ENTRY_SAMPLE,  /* It has no length. */
    ENTRY_RUNNING, /* Only as a total. */
    ENTRY_BLOCKED,
    ENTRY_PREEMPTED,
    ENTRY_LOST,   /* Nothing is known of this time, as events were lost, */
    ENTRY_HIDDEN, /* or as the owner had no right to the process. */
    ENTRY_KINDS,
} EntryKind;

/* What a blocked thread waited for, going by its system call and its state. */
typedef enum WaitReason {
    REASON_UNKNOWN,
    REASON_EVENTS, /* epoll_wait(), accept() and their like */
    REASON_POLL,   /* poll() and select() */
    REASON_INPUT,  /* On a socket, a pipe or a terminal. */
    REASON_SLEEP,
    REASON_CONDITION, /* Or a semaphore. */
    REASON_CHILD,     /* The end of a process or a thread. */
    REASON_PARKED,    /* A signal, or a futex of a runtime that parks its threads, as Go does. */

    /* No thread waits for work in these. */
    REASON_LOCK, /* A mutex or an rwlock. */
    REASON_FILE_LOCK,
    REASON_OUTPUT, /* Room in a socket or a pipe, or a connection. */
    REASON_DISK,
    REASON_PAGE_FAULT,
    REASON_STOPPED,
    REASON_FROZEN,
    REASON_OTHER_CALL,
    WAIT_REASONS,
} WaitReason;

static inline bool reason_may_be_rest(WaitReason reason) {
    return reason < REASON_LOCK;
}

/* What a runtime adds to the reason. */
typedef enum WaitRole {
    WAIT_ORDINARY,
    WAIT_HOUSEKEEPING, /* The thread was in none of the program's code, as a collector's is. */
    WAIT_PAUSED,       /* The runtime had paused all of that code. The object says what for. */
    WAIT_PAUSING,      /* Likewise, and this thread had asked it to. */
    WAIT_ROLES,
} WaitRole;

static inline bool role_is_pause(WaitRole role) {
    return role == WAIT_PAUSED || role == WAIT_PAUSING;
}

/* A stack pointer in steps of 16 bytes, modulo 32 MiB. 0 if it is not known. */
typedef uint32_t StackHeight;

enum { STACK_HEIGHTS = 1 << 21 };

static inline StackHeight stack_height(uint64_t stack_pointer) {
    return stack_pointer ? (StackHeight)(stack_pointer / 16 % STACK_HEIGHTS) ?: 1 : 0;
}

/* What the kernel saw of a thread that was off the CPU. */
typedef struct WaitFacts {
    bool in_syscall;
    uint32_t syscall;
    uint32_t object;   /* A chain that spells its name, or 0. Of locks, only a runtime's has one. */
    uint64_t argument; /* The first: a descriptor, or the address of a futex. */
    Waker waker;
    uint32_t waker_name;  /* A chain too, if the waker is another process. */
    uint64_t runnable_ns; /* The end of the wait, from the wake-up on. */
    bool throttled;       /* It lacked a CPU because of its cgroup's quota. */
    uint8_t reason;       /* WaitReason */
    uint8_t depth;        /* Its stack's frames, less the calling library's. 0 if unknown. */
    uint8_t role;         /* WaitRole */
    StackHeight height;
} WaitFacts;

typedef struct HistoryEntry {
    uint64_t from_ns;
    uint64_t length_ns;
    uint32_t stack; /* A chain, or 0. */
    uint32_t count; /* For a total: of samples or waits. */
    uint8_t kind;   /* EntryKind */

    /* A total adds up many, which lay somewhere nearby. Only its length and count are measured. */
    bool is_total;
    bool stack_is_borrowed; /* From a stand-in. */
    WaitFacts facts;

    /* The thread's Passes since the last entry that was no total. Only the hooks tell these. */
    StackHeight passed_height;
    uint32_t passes;
    bool passed_input;
} HistoryEntry;

typedef ARRAY(HistoryEntry) HistoryEntries;

static inline uint64_t entry_end(const HistoryEntry *entry) {
    return entry->from_ns + entry->length_ns;
}

/* In both, `*at_ns` is the end of the entry before, and becomes the end of this one. */
int history_entry_append(Buffer *out, uint64_t *at_ns, const HistoryEntry *entry);

/* False at the end. If that came too soon, or the entry makes no sense, the cursor has failed. */
bool history_entry_read(Cursor *in, uint64_t *at_ns, HistoryEntry *ret);

/*
 * A chain is a list of words that shares its start with other chains. It goes by the number of its
 * last link, from 1. A stack is a chain of addresses, outermost first. A name is one of its bytes.
 */
typedef struct ChainLink {
    uint64_t word;
    uint32_t parent; /* 0 for none. */
} ChainLink;

typedef ARRAY(ChainLink) ChainLinks;

/* In a stack, in the place of an address. */
enum { FRAMES_SKIPPED, FRAMES_CUT_OFF };

/*
 * So is a frame of a runtime, such as an interpreter. Its word is a hash of what it stands for, and
 * so the same in all processes, under a top byte that no address has.
 */
enum { RUNTIME_FRAME_TAG = 0x40, RUNTIME_FRAME_SHIFT = 56 };

static inline uint64_t runtime_frame_word(uint64_t hash) {
    return (uint64_t)RUNTIME_FRAME_TAG << RUNTIME_FRAME_SHIFT | hash >> (64 - RUNTIME_FRAME_SHIFT);
}

static inline bool is_runtime_frame(uint64_t word) {
    return word >> RUNTIME_FRAME_SHIFT == RUNTIME_FRAME_TAG;
}

typedef struct RuntimeFrame {
    uint64_t word;
    uint32_t function, file;   /* Chains. */
    uint32_t first_line, line; /* Of the function, and of the frame. 0 if unknown. */
} RuntimeFrame;

typedef ARRAY(RuntimeFrame) RuntimeFrames;

/* Where a runtime has none, a note in the manifest says why. Its name comes after these words. */
#define RUNTIME_NOTE_START "stacks show only the native frames of "

typedef struct HistoryStream {
    pid_t tid;
    uint64_t start_ns;
    Bytes entries;
} HistoryStream;

/* The latest of each kind in a thread. The manifest's `death` tells which one matters. */
typedef struct HistoryMark {
    MarkKind kind;
    pid_t tid;
    uint64_t time_ns;
    uint32_t stack;
} HistoryMark;

typedef ARRAY(HistoryMark) HistoryMarks;

/* The process's resident memory, whenever a sample found that it had changed by a sixteenth. */
typedef struct MemoryPoint {
    uint64_t time_ns;
    uint64_t bytes;
} MemoryPoint;

typedef ARRAY(MemoryPoint) MemoryPoints;

/* A time throughout which the process had this title: its command line, with spaces between. */
typedef struct TitleSpan {
    uint64_t from_ns;
    uint64_t to_ns;
    uint32_t text; /* A chain. */
} TitleSpan;

typedef ARRAY(TitleSpan) TitleSpans;

typedef enum SightingKind {
    SIGHTING_OF_CALL,     /* One look at a goroutine that was in a call under --on-slow. */
    SIGHTING_DURING_CALL, /* A row in a list of all parked ones, made once such a call was slow, */
    SIGHTING_AT_SNAPSHOT, /* or just after the freeze. */
    SIGHTING_KINDS,
} SightingKind;

/*
 * Goroutines that were parked for one reason in one place. Without a stack, a call's goroutine was
 * not parked, and a list's could not be read.
 */
typedef struct GoroutineSighting {
    SightingKind kind;
    uint64_t time_ns;
    uint64_t goroutine; /* Its address, for a call. */
    uint32_t count;
    uint32_t reason, stack; /* Chains, or 0. */
} GoroutineSighting;

typedef ARRAY(GoroutineSighting) GoroutineSightings;

typedef struct HistoryTables {
    uint64_t sample_reach_ns; /* The most CPU time that a sample stands for, on either side. */
    ChainLinks links;         /* Number 1 comes first, and a parent before its children. */
    ARRAY(HistoryStream) streams;
    HistoryMarks marks;
    MemoryPoints memory;  /* Oldest first. */
    TitleSpans titles;    /* Likewise. Between two, the title is not known. */
    RuntimeFrames frames; /* In the order of their words. */
    GoroutineSightings goroutines;
} HistoryTables;

void history_tables_clear(HistoryTables *tables);

/* They follow the streams' entries, of which only the sizes matter here. */
int history_tables_append(Buffer *out, const HistoryTables *tables);

/* The streams point into `file`. -EBADMSG if it is damaged. */
int history_tables_read(Bytes file, HistoryTables *ret);

/* The name that a chain spells, to be freed. NULL without memory. */
char *chain_text(const ChainLinks *links, uint32_t chain);
