#include "client/report/profile.h"

#include "client/report/by-symbol.h"
#include "client/trace/call-path.h"
#include "common/text.h"

/* A cause may name an address, so there is no end to them. The rest are counted together. */
enum { MAX_GAP_CAUSES = 32 };

bool symbol_is_off_cpu(const Symbol *symbol) {
    return symbol->kind == SYMBOL_STATE &&
           (streq(symbol->name, STATE_BLOCKED) || streq(symbol->name, STATE_PREEMPTED));
}

bool symbol_is_unknown(const Symbol *symbol) {
    return symbol->kind == SYMBOL_STATE && streq(symbol->name, STATE_UNKNOWN);
}

bool symbol_is_go_idling(const Symbol *symbol) {
    const char *name = skip_prefix(symbol->name, "runtime.");

    return name &&
           (streq(name, "schedule") || streq(name, "sysmon") || streq(name, "templateThread"));
}

static EngineTotals *find_engine(Profile *profile, const Track *track) {
    ARRAY_FOREACH(engine, &profile->engines)
        if (streq(engine->name, track->engine))
            return engine;

    if (ARRAY_PUSH(&profile->engines, (EngineTotals){track->engine, track->time_quality}) < 0)
        return NULL;
    return &profile->engines.items[profile->engines.count - 1];
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    Profile *profile = CONTAINER_OF(sink, Profile, sink);

    profile->engine = find_engine(profile, track);
    if (!profile->engine || ARRAY_PUSH(&profile->tracks, (TrackTotals){*track}) < 0)
        return error_oom(error);

    profile->track = &profile->tracks.items[profile->tracks.count - 1];
    profile->folded_until_ns = 0;
    if (profile->trace)
        profile->history = history_reader(profile->trace, track->thread);
    return 0;
}

/*
 * From glibc 2.41, read() and its like enter the kernel through three helpers that they all share,
 * and that have no names where the library is stripped. Such frames do not say what was waited for.
 */
static bool is_c_library_helper(const Symbol *symbol) {
    return symbol_is_in_c_library(symbol) &&
           (symbol->kind == SYMBOL_UNNAMED || strstr(symbol->name, "syscall_cancel"));
}

static Traits find_traits(const Symbol *symbol) {
    return (Traits){
        .is_blocked = symbol_is_off_cpu(symbol) && streq(symbol->name, STATE_BLOCKED),
        .is_off_cpu = symbol_is_off_cpu(symbol),
        .is_unknown = symbol_is_unknown(symbol),
        .is_go_idling = symbol_is_go_idling(symbol),
        .is_in_c_library = symbol_is_in_c_library(symbol),
        .is_c_library_helper = is_c_library_helper(symbol),
    };
}

/* For a symbol that has had a slice. */
static const Traits *traits_of(const Profile *profile, const Symbol *symbol) {
    return &profile->engine->functions.items[symbol->id].traits;
}

static const Symbol *find_go_idling(const Profile *profile) {
    ARRAY_FOREACH(open, &profile->stack)
        if (traits_of(profile, open->symbol)->is_go_idling)
            return open->symbol;
    return NULL;
}

/* How many frames a wait's place has: up to the function that called those helpers, if any did. */
static size_t depth_of_wait(const Profile *profile) {
    for (size_t depth = profile->stack.count; depth > 0; depth--) {
        const Symbol *symbol = profile->stack.items[depth - 1].symbol;

        if (symbol->kind != SYMBOL_STATE && !symbol->inlined &&
            !traits_of(profile, symbol)->is_c_library_helper)
            return traits_of(profile, symbol)->is_in_c_library ? depth : profile->stack.count;
    }
    return profile->stack.count;
}

static void blame_wait(Profile *profile, uint64_t duration_ns) {
    for (size_t depth = profile->stack.count; depth-- > 0;) {
        const Symbol *symbol = profile->stack.items[depth].symbol;
        if (depth > 0 &&
            (symbol->kind == SYMBOL_STATE || traits_of(profile, symbol)->is_in_c_library))
            continue;

        FunctionTotals *function = &profile->engine->functions.items[symbol->id];
        if (TAKE(function->waiting_track, profile->tracks.count) != profile->tracks.count)
            function->track_waited_ns = 0;
        function->track_waited_ns += duration_ns;
        function->waited_ns = MAX(function->waited_ns, function->track_waited_ns);
        return;
    }
}

static void describe_wait(Profile *profile, WaitTotals *wait, uint64_t start_ns,
                          uint64_t duration_ns) {
    const HistoryEntry *entry = history_blocked_at(&profile->history, start_ns + duration_ns / 2);

    if (entry && (entry->facts.in_syscall || entry->facts.object)) {
        wait->longest_ns = duration_ns;
        wait->facts = entry->facts;
    }
}

static int add_wait(Profile *profile, const OpenSlice *open, uint64_t duration_ns) {
    const Symbol *state = open->symbol;
    pid_t tid = profile->track->track.thread->info->tid;
    bool blocked = traits_of(profile, state)->is_blocked;
    const Symbol *idling = blocked ? find_go_idling(profile) : NULL;
    WaitPlace place = {state, {idling}};

    /* Preemption and idling have many places, which would crowd out those that were chosen. */
    size_t depth = blocked && !idling ? depth_of_wait(profile) : 0;
    for (size_t n = 0; depth-- > 0 && n < WAIT_FRAMES;) {
        const Symbol *symbol = profile->stack.items[depth].symbol;

        /* A library's inlined helpers would leave no room for the program's own frames. */
        if (symbol->kind != SYMBOL_STATE && !symbol->inlined)
            place.frames[n++] = symbol;
    }

    if (blocked && !idling)
        blame_wait(profile, duration_ns);

    WaitTotals *wait = HASH_GET_OR_NEW(profile->engine->waits, place, &place);
    if (!wait)
        return -ENOMEM;

    if (blocked && !open->is_total && duration_ns > wait->longest_ns)
        describe_wait(profile, wait, open->start_ns, duration_ns);
    wait->count += open->is_total ? profile->waits_in_total : 1;
    wait->total_ns += duration_ns;
    profile->track->away.off_cpu_ns += duration_ns;
    if (wait->tids.count > 0 && wait->tids.items[wait->tids.count - 1] == tid)
        return 0;
    return ARRAY_PUSH(&wait->tids, tid);
}

static int add_begin(Profile *profile, const SliceEvent *slice) {
    TrackTotals *track = profile->track;
    FunctionTotals *function = BY_SYMBOL(&profile->engine->functions, slice->symbol);
    if (!function)
        return -ENOMEM;

    if (unlikely(!function->symbol))
        *function = (FunctionTotals){slice->symbol, find_traits(slice->symbol)};
    function->slices++;
    function->calls += evidence_is_call(slice->evidence);
    function->open++;
    function->depth = slice->depth;
    if (track->slices++ == 0)
        track->from_ns = slice->time_ns;
    track->max_depth = MAX(track->max_depth, slice->depth);
    return ARRAY_PUSH(&profile->stack, (OpenSlice){slice->symbol, slice->time_ns, 0, track->away, 0,
                                                   slice->evidence, false, 0, 0, 0, 0});
}

/* A sampled frame that is in the very first stack may have been there for ever. */
static bool has_known_start(const Profile *profile, const OpenSlice *open) {
    return evidence_is_call(open->evidence) ||
           (open->evidence == SEEN_SAMPLE && open->start_ns > profile->track->from_ns);
}

/* For the slice that has just been taken off the stack, or a part of it. */
static void rank_stay(Profile *profile, const OpenSlice *open, uint64_t start_ns,
                      uint64_t duration_ns, Away away) {
    SlowCall *slowest = profile->engine->slowest;
    size_t place = 0;

    if (open->symbol->kind == SYMBOL_STATE || find_go_idling(profile))
        return;

    while (place < SLOWEST_CALLS - 1 && slowest[place].path[0] != open->symbol)
        place++;
    if (duration_ns <= slowest[place].duration_ns)
        return;
    for (; place > 0 && slowest[place - 1].duration_ns < duration_ns; place--)
        slowest[place] = slowest[place - 1];

    slowest[place] =
        (SlowCall){profile->track->track.thread, start_ns, duration_ns, away, profile->stack.count};
    for (size_t i = 0; i < MIN(profile->stack.count + 1, PATH_FRAMES); i++)
        slowest[place].path[i] = (open - i)->symbol;
}

/*
 * Folded totals are in no true order, so a frame that they show, or that begins as they end, has no
 * true length. Counted waits did lie where they are shown, and spoil only what they mostly fill.
 */
static bool is_made_of_totals(const Profile *profile, const OpenSlice *open, uint64_t duration_ns) {
    return open->is_total || open->longest_total_ns > duration_ns / 2 ||
           (open->evidence != SEEN_STATE && profile->folded_until_ns > 0 &&
            open->start_ns <= profile->folded_until_ns);
}

/* Ranks the slice that has just been taken off the stack, and returns its longest stay. */
static uint64_t rank_call(Profile *profile, OpenSlice *open, uint64_t duration_ns) {
    uint64_t least_ns = profile->engine->slowest[SLOWEST_CALLS - 1].duration_ns;

    if (likely(!is_made_of_totals(profile, open, duration_ns))) {
        if (unlikely(duration_ns > least_ns) && open->longest_callee_ns <= duration_ns / 2 &&
            has_known_start(profile, open))
            rank_stay(profile, open, open->start_ns, duration_ns,
                      away_since(profile->track->away, open->away_before));
        return duration_ns;
    }

    if (open->longest_wait_ns > least_ns)
        rank_stay(profile, open, open->wait_start_ns, open->longest_wait_ns,
                  (Away){open->longest_wait_ns});
    if (profile->stack.count > 0 && open->symbol->kind != SYMBOL_STATE)
        open[-1].longest_total_ns = MAX(open[-1].longest_total_ns, duration_ns);
    return MAX(open->longest_wait_ns, open->longest_inner_stay_ns);
}

/* For the state that has just been taken off the stack. */
static int end_state(Profile *profile, OpenSlice *open, uint64_t duration_ns) {
    OpenSlice *around = profile->stack.count > 0 ? open - 1 : NULL;
    const Traits *traits = traits_of(profile, open->symbol);

    if (traits->is_unknown)
        profile->track->away.unknown_ns += duration_ns;
    if (!traits->is_off_cpu)
        return 0;

    if (around && traits->is_blocked) {
        around->is_total |= open->is_total;
        if (!open->is_total && duration_ns > around->longest_wait_ns) {
            around->wait_start_ns = open->start_ns;
            around->longest_wait_ns = duration_ns;
        }
    }
    return add_wait(profile, open, duration_ns);
}

static int add_end(Profile *profile, const SliceEvent *slice) {
    uint64_t time_ns = slice->time_ns;
    TrackTotals *track = profile->track;
    OpenSlice *open = &profile->stack.items[--profile->stack.count];
    FunctionTotals *function = &profile->engine->functions.items[open->symbol->id];
    uint64_t duration_ns = time_ns - open->start_ns;
    bool is_state = open->symbol->kind == SYMBOL_STATE;

    if (is_state && end_state(profile, open, duration_ns) < 0)
        return -ENOMEM;

    /* A call whose context is switched out goes on later, so this is not how long it took. */
    if (unlikely(slice->evidence == SEEN_STATE) && !is_state)
        open->evidence = SEEN_INFERRED;
    if (evidence_is_call(open->evidence) && histogram_add(&function->durations, duration_ns) < 0)
        return -ENOMEM;

    uint64_t stay_ns = rank_call(profile, open, duration_ns);
    if (profile->stack.count > 0 && !is_state) {
        open[-1].longest_callee_ns = MAX(open[-1].longest_callee_ns, duration_ns);
        open[-1].longest_inner_stay_ns = MAX(open[-1].longest_inner_stay_ns, stay_ns);
    }
    function->self_ns += duration_ns - open->children_ns;
    function->max_ns = MAX(function->max_ns, stay_ns);
    if (--function->open == 0) {
        function->total_ns += duration_ns;
        away_add(&function->away, away_since(track->away, open->away_before));
    }
    if (profile->stack.count > 0)
        open[-1].children_ns += duration_ns;
    else
        track->total_ns += duration_ns;
    track->to_ns = time_ns;
    return 0;
}

static void add_total(Profile *profile, const SliceEvent *total) {
    OpenSlice *innermost = &profile->stack.items[profile->stack.count - 1];
    FunctionTotals *function = &profile->engine->functions.items[innermost->symbol->id];

    if (total->total != TOTAL_COUNTED_WAITS)
        profile->folded_until_ns = total->until_ns;
    if (total->total == TOTAL_FOLDED_SAMPLES) {
        function->samples += total->count;
        return;
    }
    innermost->is_total = true;
    profile->waits_in_total = total->count;
    function->slices += total->count > 0 ? total->count - 1 : 0;
}

static void cover(EngineTotals *engine, uint64_t from_ns, uint64_t to_ns) {
    if (engine->to_ns == 0 || from_ns < engine->from_ns)
        engine->from_ns = from_ns;
    engine->to_ns = MAX(engine->to_ns, to_ns);
}

static int add_gap(Profile *profile, const SliceEvent *slice) {
    uint64_t duration_ns = slice->until_ns - slice->time_ns;
    bool full = profile->gaps.count >= MAX_GAP_CAUSES;

    /* Whatever ran in a gap, it was not the function around it. */
    if (profile->stack.count > 0)
        profile->stack.items[profile->stack.count - 1].children_ns += duration_ns;

    if (profile->engine->time_quality == TIME_SAMPLED)
        profile->track->lost_ns += duration_ns;
    cover(profile->engine, slice->time_ns, slice->until_ns);
    profile->gap_count++;
    ARRAY_FOREACH(gap, &profile->gaps)
        if (streq(gap->cause, slice->cause) || gap - profile->gaps.items == MAX_GAP_CAUSES) {
            gap->count++;
            gap->total_ns += duration_ns;
            return 0;
        }
    return ARRAY_PUSH(&profile->gaps,
                      (GapTotals){full ? "other causes" : slice->cause, 1, duration_ns});
}

static int add_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    Profile *profile = CONTAINER_OF(sink, Profile, sink);
    int r = 0;

    for (const SliceEvent *slice = slices; slice < slices + count && r >= 0; slice++) {
        if (slice->kind == SLICE_BEGIN)
            r = add_begin(profile, slice);
        else if (slice->kind == SLICE_END && profile->stack.count > 0)
            r = add_end(profile, slice);
        else if (slice->kind == SLICE_SAMPLE)
            profile->engine->functions.items[slice->symbol->id].samples++;
        else if (slice->kind == SLICE_TOTAL && profile->stack.count > 0)
            add_total(profile, slice);
        else if (slice->kind == SLICE_GAP)
            r = add_gap(profile, slice);
    }
    return r < 0 ? error_oom(error) : 0;
}

/* By self time, then CPU time, then innermost first. Symbols that never appeared come last. */
static int compare_functions(const void *left, const void *right) {
    const FunctionTotals *a = left, *b = right;

    if (!a->symbol || !b->symbol)
        return COMPARE(b->slices, a->slices);
    return COMPARE(b->self_ns, a->self_ns)
               ?: COMPARE(cpu_time_in(b->total_ns, b->away), cpu_time_in(a->total_ns, a->away))
               ?: COMPARE(b->depth, a->depth) ?: strcmp(a->symbol->name, b->symbol->name);
}

static int compare_waits(const WaitTotals *a, const WaitTotals *b) {
    return COMPARE(b->total_ns, a->total_ns);
}

static void finish_engine(const Profile *profile, EngineTotals *engine) {
    ARRAY_SORT(&engine->functions, compare_functions);
    while (engine->functions.count > 0 &&
           !engine->functions.items[engine->functions.count - 1].symbol)
        engine->functions.count--;
    HASH_SORT(engine->waits, compare_waits);

    ARRAY_FOREACH(track, &profile->tracks) {
        if (!streq(track->track.engine, engine->name))
            continue;
        if (track->slices > 0)
            cover(engine, track->from_ns, track->to_ns);
        engine->cpu_ns += cpu_time_in(track->total_ns, track->away);
        engine->unknown_ns += track_unknown_ns(track);
    }
}

static int finish(SliceSink *sink, _unused_ Error *error) {
    Profile *profile = CONTAINER_OF(sink, Profile, sink);

    ARRAY_FOREACH(engine, &profile->engines)
        finish_engine(profile, engine);
    return 0;
}

static void clear_engine(EngineTotals *engine) {
    for (WaitTotals *wait = engine->waits; wait; wait = wait->hh.next)
        array_clear(&wait->tids);
    HASH_FREE(engine->waits);
    ARRAY_FOREACH(function, &engine->functions)
        histogram_clear(&function->durations);
    array_clear(&engine->functions);
}

void profile_init(Profile *profile) {
    *profile = (Profile){.sink = {begin_track, add_slices, finish}};
}

void profile_clear(Profile *profile) {
    ARRAY_FOREACH(engine, &profile->engines)
        clear_engine(engine);
    array_clear(&profile->engines);
    array_clear(&profile->tracks);
    array_clear(&profile->gaps);
    array_clear(&profile->stack);
}
