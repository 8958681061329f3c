/* Keeps a process's history within its time and its memory. */
#include "daemon/helper/history/fold.h"
#include "daemon/helper/history/process.h"

enum { MAX_ROUNDS = 64, LEAST_WORTH_A_SWEEP = 4096 };

/* The blocks of one level. */
typedef struct Share {
    size_t bytes;
    uint64_t from_ns, to_ns;
} Share;

typedef struct Census {
    Share levels[FOLD_LEVELS];
    size_t ended_bytes; /* Of ended threads, without their logs. */
    size_t bytes;
} Census;

static Census take_census(ProcessHistory *process) {
    Census census = {.bytes = sizeof(*process) + chains_bytes(&process->chains) +
                              process_runtime_bytes(&process->runtime)};

    EACH_THREAD(thread, process) {
        size_t own = sizeof(*thread) + (thread->log.capacity - thread->log.count) * sizeof(Block);

        census.bytes += own;
        census.ended_bytes += thread->info.end_ns ? own : 0;
        ARRAY_FOREACH(block, &thread->log) {
            Share *share = &census.levels[block->level];

            share->from_ns = share->bytes ? MIN(share->from_ns, block->from_ns) : block->from_ns;
            share->to_ns = MAX(share->to_ns, block->to_ns);
            share->bytes += block_bytes(block);
            census.bytes += block_bytes(block);
        }
    }
    process->own_bytes = census.bytes;
    return census;
}

static void sweep_chains(ProcessHistory *process) {
    Chains *chains = &process->chains;
    _cleanup_free_ uint8_t *marks = calloc(chains->nodes.count + 1, 1);
    if (!marks)
        return;

    EACH_THREAD(thread, process) {
        LogReader reader = {thread->log.items, thread->log.count};

        chains_mark(chains, thread->stand_in, marks);
        chains_mark(chains, thread->first_look.stack, marks);
        chains_mark(chains, thread->first_look.facts.object, marks);
        chains_mark(chains, thread->last_look.stack, marks);
        chains_mark(chains, thread->last_look.facts.object, marks);
        for (HistoryEntry entry; log_read(&reader, &entry);) {
            chains_mark(chains, entry.stack, marks);
            chains_mark(chains, entry.facts.object, marks);
            chains_mark(chains, entry.facts.waker_name, marks);
        }
    }
    ARRAY_FOREACH(mark, &process->marks)
        chains_mark(chains, mark->stack, marks);
    ARRAY_FOREACH(title, &process->titles)
        chains_mark(chains, title->text, marks);
    ARRAY_FOREACH(sighting, &process->goroutines) {
        chains_mark(chains, sighting->reason, marks);
        chains_mark(chains, sighting->stack, marks);
    }
    process_runtime_sweep(&process->runtime, chains, marks);
    chains_sweep(chains, marks);
    process->swept_chains = chains->used;
}

static void drop_before(ProcessHistory *process, uint64_t time_ns) {
    Tally *tallies[] = {&process->losses, &process->dropped_threads};

    if (time_ns <= process->whole_from_ns)
        return;

    process->whole_from_ns = time_ns;
    while (process->ended && process->ended->info.end_ns < time_ns)
        process_drop_thread(process);
    EACH_THREAD(thread, process)
        log_drop_before(&thread->log, time_ns);
    ARRAY_REMOVE(&process->titles, 0, ARRAY_COUNT_UP_TO(&process->titles, to_ns, time_ns));
    for (size_t i = 0; i < ELEMENTSOF(tallies); i++)
        if (tallies[i]->to_ns < time_ns)
            *tallies[i] = (Tally){0};
}

static void drop_ended(ProcessHistory *process, size_t keep) {
    while (process->ended && process->ended_count > keep) {
        tally_add(&process->dropped_threads, process->ended->info.start_ns,
                  process->ended->info.end_ns);
        process_drop_thread(process);
    }
}

/* The oldest quarter of its time. */
static void fold_level(ProcessHistory *process, unsigned level, const Share *share) {
    _cleanup_(array_clear) ARRAY(uint64_t) changes = {0};

    ARRAY_FOREACH(mapping, &process->code.known)
        if (mapping->since_ns > share->from_ns && ARRAY_PUSH(&changes, mapping->since_ns) < 0)
            return;

    Folding folding = {level, share->from_ns + (share->to_ns - share->from_ns) / 4 + 1,
                       process_sample_reach(process), changes.items, changes.count};
    EACH_THREAD(thread, process)
        log_fold(&thread->log, &folding);
    process->detail_from_ns = MAX(process->detail_from_ns, folding.folded_to_ns);
}

/*
 * Full detail may take half of the memory, and each level that can still be folded an eighth. Long
 * waits pass through the levels untouched, and go only when nothing else is left to give.
 */
static void make_room(ProcessHistory *process, const Census *census, size_t budget,
                      uint64_t now_ns) {
    if (census->ended_bytes > budget / 4) {
        drop_ended(process, process->ended_count * 3 / 4);
        return;
    }
    for (unsigned level = 0; level < FOLD_LEVELS - 1; level++)
        if (census->levels[level].bytes > budget / (level == 0 ? 2 : 8)) {
            fold_level(process, level, &census->levels[level]);
            return;
        }

    size_t used = process->chains.used;
    if (used > process->swept_chains + process->swept_chains / 8)
        sweep_chains(process);
    if (process->chains.used < used - used / 8)
        return;

    if (census->levels[0].bytes > budget / 8) {
        fold_level(process, 0, &census->levels[0]);
    } else {
        drop_before(process, process->whole_from_ns + (now_ns - process->whole_from_ns) / 8);
        sweep_chains(process);
    }
}

void process_trim(ProcessHistory *process, uint64_t now_ns, size_t budget) {
    /* The history of a process that has exited does not age. */
    if (!process->live && process->ended)
        now_ns = MIN(now_ns, process->ended->prev->info.end_ns);
    drop_before(process, history_oldest_ns(&process->settings, now_ns));
    drop_ended(process, HISTORY_MAX_ENDED_THREADS);
    if (process->chains.used > 2 * process->swept_chains + LEAST_WORTH_A_SWEEP)
        sweep_chains(process);

    /* With every wait in it, full detail soon reaches further back than the calls that it is for.
     */
    Census census = take_census(process);
    if (process->settings.flags & HISTORY_EVERY_WAIT && census.levels[0].bytes > budget / 4) {
        fold_level(process, 0, &census.levels[0]);
        census = take_census(process);
    }
    if (census.bytes <= budget)
        return;

    for (int round = 0; round < MAX_ROUNDS && census.bytes > budget - budget / 8; round++) {
        make_room(process, &census, budget, now_ns);
        census = take_census(process);
    }
}
