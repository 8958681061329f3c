/*
 * This folder is the inside of a history worker. A feed (hook-feed.h, perf-feed.h) brings each
 * process's events with raw copies of their stacks. events.c unwinds those, interns them
 * (chains.h), and appends entries to each thread's log (log.h). memory.c keeps the logs within the
 * session's time and memory by folding (fold.h) and dropping, and export.c writes them to a file.
 * worker.h ties these to the daemon's sockets.
 */
#pragma once

#include "common/hash.h"
#include "common/symbols/stack-join.h"
#include "daemon/helper/history/chains.h"
#include "daemon/helper/history/clock-bridge.h"
#include "daemon/helper/history/code.h"
#include "daemon/helper/history/log.h"
#include "daemon/helper/history/runtime.h"
#include "proto/stalls.h"

/* Where a thread was found blocked, for a wait that brings no stack of its own. */
typedef struct Look {
    uint64_t from_ns, to_ns; /* It holds for a wait that lasted throughout these. */
    uint32_t stack;
    WaitFacts facts;
} Look;

/* For watch.c */
typedef struct ThreadWatch {
    uint32_t home; /* These two are as its Rhythm last had them. */
    RoundMarks round_marks;
    uint64_t at_home_ns;
    uint64_t told_to_ns;    /* The end of its last stall that the daemon has heard of. */
    uint64_t unfinished_ns; /* The same, if that stall was still going on. */
    bool is_stalling;
    bool was_asked_about; /* Since its last event. */
    Sleeper *seen;        /* The answer, or NULL. */
} ThreadWatch;

typedef struct ThreadHistory {
    uint64_t key;
    HistoryThread info;
    Log log;
    uint64_t at_ns;   /* Its time is accounted for up to here. */
    uint64_t feed_ns; /* The time of its last event on the feed's clock, or 0. */
    uint32_t stand_in;
    Look first_look, last_look;
    ThreadWatch watch;
    StackJoiner joiner;
    unsigned joiner_generation;
    struct ThreadHistory *prev, *next;
    UT_hash_handle hh;
} ThreadHistory;

/* What an event can come with. */
typedef struct RawStack {
    uint32_t known; /* REGISTER_BIT()s. 0 if there is no stack. */
    uint64_t registers[STACK_REGISTERS];
    Buffer bytes; /* From the stack pointer up. */
    Buffer callers;
    Buffer object; /* A wait's, with its NUL. */
    bool object_is_socket;
    RuntimeCopy runtime;
    bool is_of_mark;
} RawStack;

void raw_stack_clear(RawStack *stack);

typedef union HookRecord {
    HookHead head;
    HookEvent event;
    HookTask task;
    HookMark mark;
    HookTitle title;
} HookRecord;

typedef struct HeldRecord {
    HookRecord record;
    RawStack stack;
} HeldRecord;

typedef struct ProcessHistory {
    uint64_t key;
    HistorySettings settings;
    const ClockBridge *clock; /* NULL if the feed's clock is RECORDING_CLOCK. */
    ProcessCode code;
    Chains chains;
    ProcessRuntime runtime;
    Backtrace backtrace;
    bool is_mixed; /* That stack was interned with its runtime's frames in it. */
    bool lacks_code;

    ThreadHistory *live;  /* A hash table by tid. */
    ThreadHistory *ended; /* A list, in the order of their ends. */
    size_t ended_count;

    /* For a process that was recorded before it had a session. */
    Buffer held_back; /* What has come while it `awaits_past`. */
    uint64_t adopted_ns;

    /* Records that wait for the code that their stacks may run through. */
    ARRAY(HeldRecord) held;
    size_t held_bytes;
    bool code_is_changing; /* Until the end of this batch, so that the space is made only once. */

    uint64_t whole_from_ns;
    uint64_t detail_from_ns;
    size_t own_bytes; /* As last counted, and what has been added since. */
    size_t swept_chains;
    uint64_t allowance_bytes;
    Tally losses, dropped_threads;
    HistoryMarks marks;
    MemoryPoints memory;
    TitleSpans titles;
    GoroutineSightings goroutines;
    RuntimeNote goroutine_note; /* Why the last look showed none. */

    /* For watch.c */
    uint64_t stall_ns; /* 0 without --on-stall. */
    uint64_t watched_from_ns, next_search_ns, told_to_ns;
    bool is_suspect; /* A thread has been away from its home for that long. */

    uint64_t lost_events; /* Apart from those that the hooks count themselves. */

    /* For perf-feed.h */
    struct PerfThread *perf_threads;
    __u64 spent_ns;

    /* For worker.h */
    bool is_active; /* Since its usage was last reported. */
    uint64_t reported_ns;
    HistoryUsage unsent;
    UT_hash_handle hh;
} ProcessHistory;

/* process.c */

ProcessHistory *process_new(const HistorySettings *settings, Binaries *binaries,
                            const ClockBridge *clock);
void process_free(ProcessHistory *process);

static inline uint64_t process_time(const ProcessHistory *process, uint64_t feed_ns) {
    return process->clock ? clock_bridge_convert(process->clock, feed_ns) : feed_ns;
}

uint64_t process_sample_reach(const ProcessHistory *process);

/* Declares `thread` as each of them, the live ones first. The body must not end or free any. */
// NOLINTBEGIN(bugprone-macro-parentheses): `thread` is a declarator
#define EACH_THREAD(thread, process) \
    for (ThreadHistory *thread = (process)->live ?: (process)->ended; thread;        \
         thread = thread->info.end_ns ? thread->next                                 \
                                      : (ThreadHistory *)thread->hh.next ?: (process)->ended)
// NOLINTEND(bugprone-macro-parentheses)

ThreadHistory *process_find_thread(const ProcessHistory *process, pid_t tid);

/* The live thread with this tid, which begins at `start_ns` if it is new. NULL without memory. */
ThreadHistory *process_get_thread(ProcessHistory *process, pid_t tid, uint64_t start_ns);

/* The same for a thread that the daemon saw at `listed_ns`. NULL if it has ended since. */
ThreadHistory *process_list_thread(ProcessHistory *process, const HistoryThread *info,
                                   uint64_t listed_ns);

void process_end_thread(ProcessHistory *process, ThreadHistory *thread, uint64_t end_ns);

/* The one that ended first. */
void process_drop_thread(ProcessHistory *process);

/* events.c */

/* Takes a feed's next record. `stack` may be NULL. */
void process_take(ProcessHistory *process, const HookRecord *record, const RawStack *stack);

/* The process has mapped code. If it is a file's, later stacks wait until the daemon sends that. */
void process_take_code(ProcessHistory *process, HistoryMapping mapping, bool has_file);

/* Takes the held records whose code has come, or with `all` every one. */
void process_release_held(ProcessHistory *process, bool all);

/*
 * Unwinds and interns. Leaves the native frames in `backtrace`. 0 if there are none. `thread` is
 * NULL for a stack that does not come in its turn, and so must not be joined to the others.
 */
uint32_t process_add_stack(ProcessHistory *process, ThreadHistory *thread, const RawStack *raw,
                           uint64_t time_ns);

/* Only the second step. 0 without memory. */
uint32_t process_intern_stack(ProcessHistory *process, const Backtrace *stack);

/* Of the stack that was added last, as in WaitFacts. */
uint8_t process_last_depth(ProcessHistory *process, const RawStack *raw);

/* A loss, two totals, and the event's own. */
typedef struct EventEntries {
    HistoryEntry items[4];
    size_t count;
} EventEntries;

/* What the thread's log would gain if its present wait, or its run, ended at `seen_ns`. */
EventEntries entries_since_last_event(const ProcessHistory *process, const ThreadHistory *thread,
                                      const ThreadStatus *status, uint64_t seen_ns);

/* goroutines.c. `memory_fd` may be -1. */
void process_look_at_goroutines(ProcessHistory *process, const GoroutineLook *look, int memory_fd);

/* marks.c */

void process_take_mark(ProcessHistory *process, const HookMark *mark, const RawStack *raw);

/* Zero unless the process has ended, and its marks show a panic. */
HistoryMark process_find_panic(ProcessHistory *process);

void process_note_memory(ProcessHistory *process, uint64_t time_ns, uint64_t pages);

/* memory.c */

/* Drops what is older than the session's history, and folds or drops to fit `budget` bytes. */
void process_trim(ProcessHistory *process, uint64_t now_ns, size_t budget);

/* sleepers.c */

/* Adds what the runtime knows of the wait whose stack was added last: its role, lock and holder. */
void process_note_runtime_lock(ProcessHistory *process, const RawStack *raw, pid_t tid,
                               WaitFacts *facts);

/* Returns the descriptor that the thread waits on, or -1. */
int process_look_at(ProcessHistory *process, const Sleeper *sleeper, int memory_fd);
void process_name_object(ProcessHistory *process, const SleeperObject *object);

/* watch.c, for --on-stall */

void process_watch(ProcessHistory *process, uint64_t stall_ns);
void process_watch_entry(ProcessHistory *process, ThreadHistory *thread, const HistoryEntry *entry);
void process_watch_sleeper(ProcessHistory *process, ThreadHistory *thread, const Sleeper *sleeper);

/* Fills in the usage's `stall` and `silent`. Returns whether it must be called again before long.
 */
bool process_watch_round(ProcessHistory *process, uint64_t now_ns, HistoryUsage *usage);

/* wakers.c. Fills in the stall's `wakers`. `processes` is the worker's hash table. */
void processes_find_wakers(const ProcessHistory *processes, pid_t pid, HistoryStall *stall);

/* titles.c */

/* The process had this title throughout these times. */
void process_note_title(ProcessHistory *process, const Title *title, uint64_t from_ns,
                        uint64_t to_ns);

/* Reads it from the process's memory. `only` is its one thread, or NULL if it has several. */
void process_read_title(ProcessHistory *process, const TitleArea *area, const Sleeper *only,
                        int memory_fd);

/* export.c */

typedef ARRAY(ThreadStatus) ThreadStatuses;

/* Writes a HISTORY_FILE that ends at the freeze, and appends a HistoryThread for each in it. */
int process_export(ProcessHistory *process, const HistoryRequest *request, ThreadStatuses *statuses,
                   int fd, HistoryReply *reply, Buffer *threads);
