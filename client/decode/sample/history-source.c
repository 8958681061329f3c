#include "client/decode/sample/history-source.h"

#include "client/decode/sample/sampled-timeline.h"
#include "client/trace/history-names.h"
#include "client/trace/history.h"

typedef struct HistorySource {
    SampleSource source;
    Trace *trace;
    HistoryReader marks, waits; /* Both go through all entries, and each stops at its own. */
    uint64_t accounted_ns;      /* The length of the entries that `marks` has passed. */
} HistorySource;

static HistorySource *history_of(SampleSource *source) {
    return CONTAINER_OF(source, HistorySource, source);
}

static bool is_at_wait(const HistoryReader *reader) {
    return entry_is_wait(&reader->entry) && !reader->is_folded;
}

static Spell spell_at(const HistoryReader *reader) {
    static const SpellKind kinds[ENTRY_KINDS] = {
        [ENTRY_SAMPLE] = SPELL_SAMPLE,   [ENTRY_RUNNING] = SPELL_RUNNING,
        [ENTRY_BLOCKED] = SPELL_BLOCKED, [ENTRY_PREEMPTED] = SPELL_PREEMPTED,
        [ENTRY_LOST] = SPELL_LOST,       [ENTRY_HIDDEN] = SPELL_LOST,
    };
    const HistoryEntry *entry = &reader->entry;
    Spell spell = {kinds[entry->kind], entry->from_ns, entry_end(entry), .count = entry->count,
                   .loss = reader->loss};

    if (entry->is_total)
        spell.total = entry->kind == ENTRY_RUNNING ? TOTAL_FOLDED_SAMPLES
                      : reader->is_folded          ? TOTAL_FOLDED_WAITS
                                                   : TOTAL_COUNTED_WAITS;
    return spell;
}

static void next_mark(SampleSource *source, Spell *ret) {
    HistorySource *history = history_of(source);
    const HistoryEntry *entry = &history->marks.entry;

    while (history_next(&history->marks)) {
        history->accounted_ns += entry->length_ns;
        if (is_at_wait(&history->marks))
            continue;

        *ret = spell_at(&history->marks);
        ret->cpu_ns = ret->to_ns - source->start_ns - history->accounted_ns;
        progress_update(&history->trace->progress, history_bytes_read(&history->marks));
        return;
    }
    *ret = (Spell){SPELL_END};
}

static bool next_wait(SampleSource *source, Spell *ret) {
    HistoryReader *waits = &history_of(source)->waits;

    while (history_next(waits))
        if (is_at_wait(waits)) {
            *ret = spell_at(waits);
            return true;
        }
    return false;
}

static int mark_stack(SampleSource *source, Backtrace *stack) {
    const HistoryEntry *entry = &history_of(source)->marks.entry;

    return history_name_stack(history_of(source)->trace, entry->stack, entry->from_ns, stack);
}

static int wait_stack(SampleSource *source, Backtrace *stack) {
    const HistoryEntry *entry = &history_of(source)->waits.entry;

    return history_name_stack(history_of(source)->trace, entry->stack, entry->from_ns, stack);
}

int sample_decode_history(Trace *trace, const TraceThread *thread, FlowSink *sink, Error *error) {
    HistorySource history = {
        .source = {next_mark, next_wait, mark_stack, wait_stack,
                   .start_ns = history_from_ns(thread),
                   .reach_ns = thread_process(trace, thread)->history.sample_reach_ns,
                   .neighbours_ns = 2 * thread_process(trace, thread)->history.sample_reach_ns,
                   .preemption_is_held = true},
        .trace = trace,
        .marks = history_reader(trace, thread),
        .waits = history_reader(trace, thread),
    };

    return sampled_timeline_write(trace, thread, &history.source, sink, error);
}
