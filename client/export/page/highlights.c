#include "client/export/page/highlights.h"

enum { MAX_HIGHLIGHTS = 50, MAX_LEAD_STALLS = 250, MAX_OTHER_STALLS = 10 };

/* Adds one with its subject. NULL without memory. */
static Highlight *add_highlight(Highlights *highlights, HighlightKind kind, pid_t tid,
                                TimeWindow window) {
    if (ARRAY_PUSH(highlights, (Highlight){kind, window, .thread_count = 1}) < 0)
        return NULL;

    Highlight *highlight = &highlights->items[highlights->count - 1];
    return ARRAY_PUSH(&highlight->pins, (Pin){tid, window, PIN_SUBJECT}) < 0 ? NULL : highlight;
}

/* A chain's first link is the stalled thread itself, which needs no pin unless it is the cause. */
static Highlight *add_explained(Highlights *highlights, HighlightKind kind,
                                const ExplainedStall *stall) {
    Highlight *highlight = add_highlight(highlights, kind, stall->thread->tid, stall->window);
    if (!highlight)
        return NULL;

    highlight->chain = &stall->chain;
    ARRAY_FOREACH(cause, &stall->chain.causes) {
        PinRole role = cause == chain_root(&stall->chain) ? PIN_CAUSE : PIN_LINK;
        Pin pin = {cause->thread->tid, cause->window, role, &cause->main};

        if ((role == PIN_CAUSE || cause != stall->chain.causes.items) &&
            ARRAY_PUSH(&highlight->pins, pin) < 0)
            return NULL;
    }
    return highlight;
}

static int add_finding(Highlights *highlights, const Finding *finding, size_t most_stalls) {
    Highlight *highlight = add_explained(highlights, HIGHLIGHT_STALL, finding->example);
    if (!highlight)
        return -ENOMEM;

    highlight->thread_count = finding->thread_count;
    for (size_t i = 0; i < MIN(finding->stalls.count, most_stalls); i++) {
        const ExplainedStall *stall = finding->stalls.items[i];

        if (stall != finding->example &&
            ARRAY_PUSH(&highlight->pins, (Pin){stall->thread->tid, stall->window, PIN_SUBJECT}) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int add_moment(const Trace *trace, Highlights *highlights, HighlightKind kind, pid_t tid,
                      TimeWindow window) {
    if (window.to_ns == 0 || window.to_ns < trace->window.from_ns ||
        window.from_ns > trace->window.to_ns)
        return 0;
    return add_highlight(highlights, kind, tid, window) ? 0 : -ENOMEM;
}

static int add_crash(const Trace *trace, const Ending *ending, Highlights *highlights) {
    if (!ending_is_failure(ending) || !death_is_crash(&ending->death) ||
        highlights->count >= MAX_HIGHLIGHTS)
        return 0;

    uint64_t time_ns = ending->process->manifest->process.exit_ns;
    return add_moment(trace, highlights, HIGHLIGHT_CRASH, ending->death.tid,
                      (TimeWindow){time_ns, time_ns});
}

/* A hit that the verdict explains is shown as what it was: a stall, a slow call or a crash. */
static int add_trigger(const Trace *trace, const Verdict *verdict, Highlights *highlights) {
    const ManifestTrigger *hit = &trace->manifest.trigger;
    TimeWindow window = {MIN(hit->start_ns ?: hit->time_ns, hit->time_ns), hit->time_ns};

    if (hit->kind == TRIGGER_NONE || (verdict->lead && verdict->lead_choice == LEAD_TRIGGER) ||
        (highlights->count > 0 && (hit->kind == TRIGGER_CRASH || hit->kind == TRIGGER_EXIT)))
        return 0;
    if (verdict->slow_call.thread && !verdict->call_left_thread)
        return add_explained(highlights, HIGHLIGHT_SLOW_CALL, &verdict->slow_call) ? 0 : -ENOMEM;
    return add_moment(trace, highlights,
                      hit->kind == TRIGGER_SLOW ? HIGHLIGHT_SLOW_CALL : HIGHLIGHT_TRIGGER, hit->tid,
                      window);
}

int highlights_list(const Trace *trace, const Verdict *verdict, Highlights *highlights) {
    if (add_crash(trace, &verdict->ending, highlights) < 0 ||
        add_trigger(trace, verdict, highlights) < 0 ||
        (verdict->lead && add_finding(highlights, verdict->lead, MAX_LEAD_STALLS) < 0))
        return -ENOMEM;

    ARRAY_FOREACH(ending, &verdict->other_failures)
        if (add_crash(trace, ending, highlights) < 0)
            return -ENOMEM;
    ARRAY_FOREACH(finding, &verdict->findings)
        if (finding != verdict->lead && highlights->count < MAX_HIGHLIGHTS &&
            add_finding(highlights, finding, MAX_OTHER_STALLS) < 0)
            return -ENOMEM;
    return 0;
}

void highlights_clear(Highlights *highlights) {
    ARRAY_FOREACH(highlight, highlights)
        array_clear(&highlight->pins);
    array_clear(highlights);
}
