/* The structs in the history operations of worker.h. Times are on RECORDING_CLOCK. */
#pragma once

#include <sys/types.h>

#include "common/cursor.h"
#include "proto/history-file.h"

/* What a worker is taken to need before it holds anything, with its share of the hooks' maps. */
#define HISTORY_WORKER_BYTES (8 * MIB)

/* Beyond these, the threads that ended first are dropped. A manifest lists each. */
enum { HISTORY_MAX_ENDED_THREADS = 10000 };

typedef struct HistorySettings {
    uint32_t session;
    pid_t pid;
    uint32_t flags; /* HistoryFlags */
    uint32_t hooked;
    uint32_t awaits_exec;
    uint32_t awaits_past;  /* The records from before its session began will follow. */
    uint32_t joins_stacks; /* Copies of the stack are short, and stack-join.h may extend them. */
    uint64_t start_ns;
    uint64_t length_ns;
    uint64_t memory_bytes;
    uint64_t sample_period_ns;

    /* Of its perf events, unless it is hooked. */
    uint64_t sample_type;
    uint64_t register_mask;
} HistorySettings;

/* A little more than was asked is kept, so that what ended just that long ago is still whole. */
static inline uint64_t history_oldest_ns(const HistorySettings *settings, uint64_t now_ns) {
    return now_ns - MIN(now_ns, settings->length_ns + settings->length_ns / 32);
}

/* A list of records from the hooks' ring, each after its size. */
static inline int hook_records_append(Buffer *records, Bytes record) {
    uint32_t size = (uint32_t)record.size;

    return ARRAY_RESERVE(records, sizeof(size) + size) ?: buffer_append(records, &size, sizeof(size))
           ?: buffer_append(records, record.data, size);
}

/* Empty at the end. */
static inline Bytes hook_records_next(Cursor *records) {
    return cursor_bytes(records, cursor_u32(records));
}

typedef struct HistoryThread {
    pid_t tid;
    pid_t inner_tid;
    char name[TASK_NAME_BYTES];
    uint64_t start_ns;
    uint64_t end_ns; /* 0 while it lives. */
} HistoryThread;

/* The threads that follow were alive at this time. */
typedef struct ThreadListing {
    uint32_t session;
    uint64_t listed_ns;
} ThreadListing;

/* One of a thread's perf rings comes with this. */
typedef struct RingHandover {
    uint32_t session;
    uint32_t has_wait_stacks; /* Or else it is the ring of records, which comes first. */
    uint64_t size;
    HistoryThread thread;
} RingHandover;

typedef struct ThreadOfSession {
    uint32_t session;
    pid_t tid;
} ThreadOfSession;

typedef struct HistoryMapping {
    uint64_t start, end, offset, since_ns;
    uint64_t image; /* The daemon's number for its binary, or 0. */
} HistoryMapping;

/* The mappings follow, oldest first. The reply lists the binaries that the worker lacks. */
typedef struct CodeUpdate {
    uint32_t session;
    uint32_t is_final; /* Take it even if some are lacking. */
    uint64_t known_ns; /* No mapping from before this time is missing. */
} CodeUpdate;

typedef struct CodeReply {
    uint32_t has_new_runtime; /* The process's stacks wait until a RuntimeStart has come. */
} CodeReply;

/* A descriptor for the process's memory comes with it, if one can be had. */
typedef struct RuntimeStart {
    uint32_t session;
    uint32_t is_forbidden; /* A setting rules that out. */
} RuntimeStart;

/* Why a runtime's functions are not named. Empty if they are, or there is none. */
typedef struct RuntimeNote {
    char text[256];
} RuntimeNote;

/* A thread as it was at `seen_ns`. A descriptor for its memory may come with a list of them. */
typedef struct Sleeper {
    pid_t tid;
    int32_t syscall; /* Or -1. */
    uint64_t seen_ns;
    __u64 arguments[WAIT_ARGUMENTS];
    uint64_t ip, sp;   /* 0 if it was not blocked. */
    HookThread hooked; /* Zero if the hooks hold nothing. */
    uint32_t flags;    /* Its EVENT_LEAVING_FLAGS */
} Sleeper;

/* The sleepers follow. */
typedef struct LookRequest {
    uint32_t session;
    TitleArea title;
} LookRequest;

/* A descriptor for the process's memory comes with it, if one can be had. */
typedef struct GoroutineLook {
    uint32_t session;
    uint32_t is_forbidden; /* A setting rules that out. */
    SightingKind listing;  /* All are listed as this kind, unless it is SIGHTING_OF_CALL. */
    uint64_t calls[32];    /* Up to a 0: the addresses of goroutines to look at singly. */
} GoroutineLook;

/* The reply lists the sleepers that wait on one descriptor. It is sent back with their names. */
typedef struct SleeperObject {
    pid_t tid;
    int32_t fd;
    char name[256];
} SleeperObject;

typedef ARRAY(SleeperObject) SleeperObjects;

/* What a live thread has done since its last event. */
typedef struct ThreadStatus {
    HistoryThread thread;
    HookThread hooked; /* Zero if the hooks hold nothing, and then `guess` is for all that time. */
    enum { GUESS_UNKNOWN, GUESS_RUNNING, GUESS_ASLEEP } guess;
} ThreadStatus;

/* The file to write comes with it, and a ThreadStatus for each live thread. */
typedef struct HistoryRequest {
    uint32_t session;
    uint64_t frozen_ns;
    uint64_t listed_ns; /* Before the statuses were read, */
    uint64_t seen_ns;   /* and after. */
} HistoryRequest;

/* Some things that a recording lacks, for one cause. */
typedef struct Tally {
    uint64_t count;
    uint64_t from_ns;
    uint64_t to_ns;
} Tally;

static inline void tally_add(Tally *tally, uint64_t from_ns, uint64_t to_ns) {
    tally->from_ns = tally->count++ ? MIN(tally->from_ns, from_ns) : from_ns;
    tally->to_ns = MAX(tally->to_ns, to_ns);
}

/* A HistoryThread for each of the file's threads follows. */
typedef struct HistoryReply {
    uint64_t file_bytes;
    uint64_t detail_from_ns; /* Nothing later has been folded. */
    Tally losses;            /* Stretches of a thread's time. */
    Tally dropped_threads;
    pid_t panic_tid; /* That of the file's MARK_PANIC, or 0. */
    RuntimeNote note, goroutine_note;
} HistoryReply;

typedef struct HistoryStall {
    pid_t tid; /* 0 for none. */
    uint32_t is_unfinished;
    uint32_t is_sequel; /* It has ended, and was told of while it lasted. */
    uint64_t from_ns, to_ns;
    pid_t wakers[16]; /* Up to a 0: the other processes on its chain of causes. */
} HistoryStall;

/* The worker sends this unasked through a pipe: once a second at most, or for --on-stall. */
typedef struct HistoryUsage {
    uint32_t session;
    uint32_t lacks_code; /* A thread ran code in no known mapping. */
    uint64_t own_bytes;
    uint64_t shared_bytes; /* Of the whole worker, with its ring. */
    uint64_t whole_from_ns;
    uint64_t lost_events;
    HistoryStall stall;
    pid_t silent[32]; /* Up to a 0: threads that may be stuck, for the daemon to look at. */
} HistoryUsage;

/* The daemon sends this on a second socket, from its loop. It is dropped if the socket is full. */
typedef struct HistoryNotice {
    uint32_t session;
    enum {
        NOTICE_ALLOWANCE,    /* The owner's limit on rings leaves only `amount`. */
        NOTICE_STALL_LENGTH, /* Tell of stalls of `amount` nanoseconds, or with 0 of none. */
        NOTICE_FILE_CODE,    /* The process has just made `mapping`. Its binary will follow. */
        NOTICE_ANONYMOUS_CODE,
    } kind;
    uint64_t amount;
    HistoryMapping mapping;
} HistoryNotice;
