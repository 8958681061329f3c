#include "client/report/focus.h"

#include "client/report/profile.h"
#include "client/timeline/filter.h"
#include "client/timeline/timeline.h"

/* A probe and an engine time the same call a little differently, by at most this. */
#define SLACK_NS (100 * NS_PER_US)

enum { MAX_CALLS = 1 << 16 };

static const ManifestTrigger *hit_of(const Focus *focus) {
    return &focus->trace->manifest.trigger;
}

static bool is_hit_thread(const Focus *focus, const Track *track) {
    const ManifestTrigger *hit = hit_of(focus);

    return hit->tid == 0 ? track->thread->process == 0
                         : track->thread == trace_find_thread(focus->trace, hit->tid, hit->time_ns);
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    Focus *focus = CONTAINER_OF(sink, Focus, sink);
    const ManifestTrigger *hit = hit_of(focus);

    focus->track = *track;
    if (hit->address && track->thread->space && track->thread->process == 0)
        focus->function =
            address_space_symbol(track->thread->space, hit->address, hit->time_ns).symbol;
    return is_hit_thread(focus, track) && ARRAY_PUSH(&focus->tracks, (Span){*track}) < 0
               ? error_oom(error)
               : 0;
}

static int take_call(Focus *focus, const SliceEvent *slice) {
    if (slice->kind == SLICE_BEGIN)
        return ARRAY_PUSH(&focus->open, *slice);
    if (focus->open.count == 0 ||
        !evidence_is_call(focus->open.items[--focus->open.count].evidence))
        return 0;

    Span call = {focus->track, focus->open.items[focus->open.count].time_ns, slice->time_ns};
    if (focus->calls_seen++ < MAX_CALLS)
        return ARRAY_PUSH(&focus->calls, call);
    focus->calls.items[focus->calls_seen % MAX_CALLS] = call;
    return 0;
}

/* An engine that sees every call knows better than a sample. */
static void take_moment(Focus *focus, Span *covered, const SliceEvent *slice) {
    bool sampled = focus->track.time_quality == TIME_SAMPLED;
    bool last_sampled = !focus->last.track.thread || focus->last.track.time_quality == TIME_SAMPLED;

    covered->from_ns = covered->from_ns ?: slice->time_ns;
    covered->to_ns = slice->time_ns;
    if (slice->kind == SLICE_BEGIN && slice->symbol->kind != SYMBOL_STATE &&
        slice->time_ns <= hit_of(focus)->time_ns &&
        (sampled == last_sampled ? slice->time_ns >= focus->last.from_ns : last_sampled))
        focus->last = (Span){focus->track, slice->time_ns, slice->time_ns + 1};
}

static int take_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    Focus *focus = CONTAINER_OF(sink, Focus, sink);
    Span *covered =
        is_hit_thread(focus, &focus->track) ? &focus->tracks.items[focus->tracks.count - 1] : NULL;

    for (const SliceEvent *slice = slices; slice < slices + count; slice++) {
        if (covered)
            take_moment(focus, covered, slice);
        if (slice->kind <= SLICE_END && slice->symbol == focus->function &&
            take_call(focus, slice) < 0)
            return error_oom(error);
    }
    return 0;
}

void focus_init(Focus *focus, Trace *trace) {
    *focus = (Focus){{begin_track, take_slices}, trace};
}

void focus_clear(Focus *focus) {
    array_clear(&focus->tracks);
    array_clear(&focus->calls);
    array_clear(&focus->open);
    call_tree_clear(&focus->offender.tree);
    call_tree_clear(&focus->typical.tree);
    call_tree_clear(&focus->last_place.tree);
}

static uint64_t length_of(const Span *span) {
    return span->to_ns > span->from_ns ? span->to_ns - span->from_ns : 0;
}

/* Picks the track that shows most of the slow call. Within 10%, the more detailed one wins. */
static Span find_slow_call(const Focus *focus) {
    const ManifestTrigger *hit = hit_of(focus);
    Span best = {0};

    ARRAY_FOREACH(track, &focus->tracks) {
        Span part = {track->track, MAX(track->from_ns, hit->start_ns),
                     MIN(track->to_ns, hit->time_ns)};

        if (length_of(&part) > length_of(&best) - length_of(&best) / 10)
            best = part;
    }
    return best;
}

static Span find_hit_call(const Focus *focus) {
    uint64_t hit_ns = hit_of(focus)->time_ns, least_ns = SLACK_NS;
    Span nearest = {0};

    ARRAY_FOREACH(call, &focus->calls) {
        uint64_t distance_ns = MAX(call->from_ns, hit_ns) - MIN(call->from_ns, hit_ns);

        if (distance_ns < least_ns && is_hit_thread(focus, &call->track)) {
            least_ns = distance_ns;
            nearest = *call;
        }
    }
    return nearest;
}

static int compare_lengths(const void *a, const void *b) {
    return COMPARE(length_of(a), length_of(b));
}

static Span find_typical_call(Focus *focus, const Span *offender) {
    uint64_t from_ns = hit_of(focus)->start_ns ?: offender->from_ns;

    focus->other_calls = 0;
    ARRAY_FOREACH(call, &focus->calls)
        if (call->track.thread != offender->track.thread || call->to_ns < from_ns ||
            call->from_ns > offender->to_ns)
            focus->calls.items[focus->other_calls++] = *call;
    focus->calls.count = focus->other_calls;
    ARRAY_SORT(&focus->calls, compare_lengths);
    return focus->calls.count ? focus->calls.items[(focus->calls.count - 1) / 2] : (Span){0};
}

/* Down the frames that fill the span, to the function's, or as far as they go. */
static const TreeNode *find_node(const TreeNode *root, const Symbol *function) {
    const TreeNode *node = root;

    while (node->children && node->children->total_ns >= root->total_ns - root->total_ns / 4 &&
           (!function || node->key.symbol != function))
        node = node->children;
    if (!function || node->key.symbol == function)
        return node;

    /* The call began before the history did, or was handed on by a tail call. */
    for (node = root; node->children && !tree_child(node, function);)
        node = node->children;
    return node->children ? node : root;
}

static int look_at(Focus *focus, Span span, const Symbol *function, CloseUp *close_up,
                   Error *error) {
    _cleanup_(slice_sink_freep) SliceSink *window = NULL;
    _cleanup_(strings_clear) Strings ignored = {0};

    if (!span.track.thread)
        return 0;

    close_up->span = span;
    call_tree_init(&close_up->tree);
    if (window_filter_new(span.from_ns, span.to_ns, &ignored, &close_up->tree.sink, &window) < 0)
        return error_oom(error);

    int r = timeline_write_again(focus->trace, &span.track, window, error);
    if (r >= 0 && close_up->tree.root && close_up->tree.root->children)
        close_up->node = find_node(close_up->tree.root, function);
    return r;
}

int focus_look(Focus *focus, Error *error) {
    TriggerKind kind = hit_of(focus)->kind;
    Span offender = kind == TRIGGER_SLOW ? find_slow_call(focus) : find_hit_call(focus);

    if (!offender.track.thread)
        return kind == TRIGGER_SLOW ? 0
                                    : look_at(focus, focus->last, NULL, &focus->last_place, error);

    int r = look_at(focus, offender, focus->function, &focus->offender, error);
    return r < 0 ? r
                 : look_at(focus, find_typical_call(focus, &offender), focus->function,
                           &focus->typical, error);
}
