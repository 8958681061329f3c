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

/* What the kernel saw of a blocked thread. */
typedef struct WaitFacts {
    bool in_syscall;
    uint32_t syscall;
    uint32_t object; /* A chain that spells its name, or 0. */
    uint64_t argument;
    Waker waker;
    uint64_t runnable_ns; /* The end of the wait, from the wake-up on. */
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
} HistoryEntry;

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

typedef struct HistoryStream {
    pid_t tid;
    uint64_t start_ns;
    Bytes entries;
} HistoryStream;

typedef struct HistoryTables {
    uint64_t sample_reach_ns; /* The most CPU time that a sample stands for, on either side. */
    ChainLinks links;         /* Number 1 comes first, and a parent before its children. */
    ARRAY(HistoryStream) streams;
} HistoryTables;

void history_tables_clear(HistoryTables *tables);

/* They follow the streams' entries, of which only the sizes matter here. */
int history_tables_append(Buffer *out, const HistoryTables *tables);

/* The streams point into `file`. -EBADMSG if it is damaged. */
int history_tables_read(Bytes file, HistoryTables *ret);

/* The name that a chain spells, to be freed. NULL without memory. */
char *chain_text(const ChainLinks *links, uint32_t chain);
