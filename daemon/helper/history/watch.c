/*
 * --on-stall. Each entry costs a comparison. Only once a thread has been away from its home for
 * long is the end of the history searched, just as the report would search it (proto/stalls.h).
 *
 * A thread that is blocked sends nothing. So the daemon is asked to look at one that has been
 * silent.
 */
#include "common/clock.h"
#include "daemon/helper/history/perf-feed.h"
#include "proto/stalls.h"

/* How long past its threshold a stall is given to end, so that its recording shows the whole. */
#define PATIENCE_NS (2 * NS_PER_S)

/* What is searched of all the threads' logs together. */
#define WINDOW_BYTES (512 * KIB)

/* Searching takes no more than this part of the worker's time. */
enum { SEARCH_SHARE = 200 };

void process_watch(ProcessHistory *process, uint64_t stall_ns) {
    uint64_t now_ns = clock_ns(RECORDING_CLOCK);

    /* A group's trigger has been meant for a process since its birth. */
    if (!TAKE(process->stall_ns, stall_ns))
        process->watched_from_ns = now_ns < process->adopted_ns + NS_PER_S ? 0 : now_ns;
    process->is_suspect = true;
}

void process_watch_entry(ProcessHistory *process, ThreadHistory *thread,
                         const HistoryEntry *entry) {
    ThreadWatch *watch = &thread->watch;
    bool is_home = entry->kind == ENTRY_BLOCKED && entry->stack && entry->stack == watch->home &&
                   entry->facts.reason < REASON_STOPPED;
    bool has_passed = entry_has_passed(entry, watch->round_marks);

    watch->was_asked_about = false;
    free(TAKE_PTR(watch->seen));
    if (!process->stall_ns)
        return;

    process->is_suspect |= entry->from_ns >= watch->at_home_ns + process->stall_ns;
    if (is_home || has_passed)
        watch->at_home_ns = is_home ? entry_end(entry) - entry->facts.runnable_ns : entry->from_ns;
    process->is_suspect |= entry_end(entry) >= watch->at_home_ns + process->stall_ns;
}

void process_watch_sleeper(ProcessHistory *process, ThreadHistory *thread, const Sleeper *sleeper) {
    ThreadWatch *watch = &thread->watch;

    if (watch->was_asked_about && (watch->seen = watch->seen ?: malloc(sizeof(*sleeper)))) {
        *watch->seen = *sleeper;
        process->is_suspect = true;
    }
}

typedef struct Search {
    ProcessHistory *process;
    ARRAY(ThreadHistory *) threads;
} Search;

static void search_clear(Search *search) {
    array_clear(&search->threads);
}

/* What it has been found to do since its last event. */
static EventEntries tail_of(ProcessHistory *process, const ThreadHistory *thread,
                            uint64_t *ret_seen_ns) {
    const Sleeper *seen = thread->watch.seen;
    ThreadStatus status = {thread->info, .guess = seen && seen->ip ? GUESS_ASLEEP : GUESS_UNKNOWN};

    if (!seen ||
        (seen->hooked.session && thread->feed_ns && seen->hooked.since_ns != thread->feed_ns))
        return (EventEntries){.count = 0};

    status.hooked = seen->hooked;
    perf_feed_describe(process, &status);
    *ret_seen_ns =
        MAX(seen->seen_ns, MAX(thread->first_look.to_ns, thread->last_look.to_ns)) + NS_PER_MS;
    return entries_since_last_event(process, thread, &status, *ret_seen_ns);
}

static int load(void *context, size_t index, HistoryEntries *entries, ThreadSpan *ret_span) {
    const Search *search = context;
    const ThreadHistory *thread = search->threads.items[index];
    const Log *log = &thread->log;
    size_t first = log->count;

    for (size_t bytes = 0;
         first > 0 && (first + 2 > log->count || bytes < WINDOW_BYTES / search->threads.count);)
        bytes += log->items[--first].bytes.count;

    *ret_span = (ThreadSpan){log->count ? log->items[first].from_ns : thread->at_ns, thread->at_ns,
                             !thread->info.end_ns};
    LogReader reader = log_reader_from(log, first);
    for (HistoryEntry entry; log_read(&reader, &entry);)
        if (ARRAY_PUSH(entries, entry) < 0)
            return -ENOMEM;

    EventEntries tail = tail_of(search->process, thread, &ret_span->to_ns);
    for (size_t i = 0; i < tail.count; i++) {
        if (ARRAY_PUSH(entries, tail.items[i]) < 0)
            return -ENOMEM;
        ret_span->to_ns = MAX(ret_span->to_ns, entry_end(&tail.items[i]));
    }

    /* Converting between the clocks can end an open wait just before the look, as if it were over.
     */
    if (tail.count > 0 && !tail.items[tail.count - 1].is_total)
        ret_span->to_ns = entry_end(&tail.items[tail.count - 1]);
    return 0;
}

static uint32_t parent(void *context, uint32_t chain) {
    return ((const Search *)context)->process->chains.nodes.items[chain - 1].parent;
}

/* Threads that stall together are one hit. */
static void consider(ProcessHistory *process, ThreadHistory *thread, const Stall *stall,
                     HistoryStall *ret) {
    ThreadWatch *watch = &thread->watch;
    bool is_told = stall->from_ns < MAX(watch->told_to_ns, process->told_to_ns);
    bool is_sequel = !stall->is_unfinished && stall->from_ns < watch->unfinished_ns &&
                     watch->unfinished_ns <= stall->to_ns + LONG_WAIT_NS;

    if (stall->is_doubtful || stall->to_ns < process->watched_from_ns)
        return;
    if (!is_told && stall->is_unfinished &&
        stall->to_ns - stall->from_ns < process->stall_ns + PATIENCE_NS) {
        watch->is_stalling = true;
    } else if ((!is_told || is_sequel) && ret->tid) {
        process->is_suspect = true;
    } else {
        watch->told_to_ns = MAX(watch->told_to_ns, stall->to_ns);
        if (!is_told || is_sequel) {
            watch->unfinished_ns = stall->is_unfinished ? stall->to_ns : 0;
            *ret = (HistoryStall){thread->info.tid, stall->is_unfinished, is_sequel, stall->from_ns,
                                  stall->to_ns};
            process->told_to_ns = stall->to_ns;
        }
    }
}

static void search_for_stall(ProcessHistory *process, uint64_t now_ns, HistoryStall *ret) {
    _cleanup_(search_clear) Search search = {process};
    _cleanup_(stalls_clear) Stalls stalls = {0};

    process->is_suspect = false;
    EACH_THREAD(thread, process) {
        bool is_recent = !thread->info.end_ns || thread->info.end_ns + 10 * NS_PER_S > now_ns;

        thread->watch.is_stalling = false;
        if (is_recent && ARRAY_PUSH(&search.threads, thread) < 0)
            return;
    }

    StallSource source = {&search, search.threads.count,     load,
                          parent,  process->settings.hooked, process->stall_ns};
    if (stalls_find(&source, &stalls) < 0)
        return;
    for (size_t i = 0; i < search.threads.count; i++) {
        search.threads.items[i]->watch.home = stalls.rhythms.items[i].home;
        search.threads.items[i]->watch.round_marks = stalls.rhythms.items[i].round_marks;
    }
    ARRAY_FOREACH(stall, &stalls.all)
        consider(process, search.threads.items[stall->thread], stall, ret);
}

/* One that is in a stall may have gone to rest, or may be in it still at the end of our patience.
 */
static uint64_t when_to_ask(const ProcessHistory *process, const ThreadHistory *thread) {
    const ThreadWatch *watch = &thread->watch;
    bool is_away = thread->at_ns >= watch->at_home_ns + process->stall_ns / 2;

    if (watch->was_asked_about)
        return watch->seen &&
                       (watch->is_stalling ||
                        watch->seen->seen_ns < thread->at_ns + process->stall_ns + PATIENCE_NS)
                   ? watch->seen->seen_ns + PATIENCE_NS
                   : UINT64_MAX;
    return thread->at_ns +
           (is_away && watch->home ? LONG_WAIT_NS : process->stall_ns + PATIENCE_NS);
}

bool process_watch_round(ProcessHistory *process, uint64_t now_ns, HistoryUsage *usage) {
    size_t asked = 0;
    bool has_more = false;

    if (process->is_suspect && now_ns >= process->next_search_ns) {
        uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

        search_for_stall(process, now_ns, &usage->stall);
        process->next_search_ns =
            now_ns + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * SEARCH_SHARE;
    }
    for (ThreadHistory *thread = process->live; thread; thread = thread->hh.next) {
        uint64_t due_ns = when_to_ask(process, thread);

        has_more |= due_ns != UINT64_MAX;
        if (due_ns <= now_ns && asked < ELEMENTSOF(usage->silent)) {
            usage->silent[asked++] = thread->info.tid;
            thread->watch.was_asked_about = true;
            free(TAKE_PTR(thread->watch.seen));
        }
    }
    return has_more || process->is_suspect;
}
