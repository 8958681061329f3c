#include <inttypes.h>

#include "client/timeline/filter.h"
#include "client/trace/history.h"
#include "common/quantity.h"

typedef struct WindowFilter {
    SliceSink sink;
    uint64_t from_ns;
    uint64_t to_ns;
    enum { BEFORE, INSIDE, AFTER } place;
    ARRAY(SliceEvent) open;

    /* Of all tracks, to explain an empty result. */
    uint64_t first_ns;
    uint64_t last_ns;
    bool kept_any;
    Strings *warnings;

    FilterOutput out;
} WindowFilter;

static void pass_clipped(WindowFilter *filter, SliceEvent slice, SliceKind kind, uint64_t time_ns) {
    slice.kind = kind;
    slice.time_ns = time_ns;
    slice.evidence = SEEN_CLIPPED;
    filter_pass(&filter->out, slice);
    filter->kept_any = true;
}

static void enter_window(WindowFilter *filter) {
    ARRAY_FOREACH(begin, &filter->open)
        pass_clipped(filter, *begin, SLICE_BEGIN, filter->from_ns);
    filter->place = INSIDE;
}

static void leave_window(WindowFilter *filter) {
    while (filter->open.count > 0)
        pass_clipped(filter, filter->open.items[--filter->open.count], SLICE_END, filter->to_ns);
    filter->place = AFTER;
}

static bool has_length(const SliceEvent *slice) {
    return slice->kind == SLICE_GAP || slice->kind == SLICE_TOTAL;
}

static uint64_t reach_of(const SliceEvent *slice) {
    return has_length(slice) ? slice->until_ns : slice->time_ns;
}

static void cut_to_fit(const WindowFilter *filter, SliceEvent *slice) {
    uint64_t whole_ns = slice->until_ns - slice->time_ns;

    slice->time_ns = MAX(slice->time_ns, filter->from_ns);
    slice->until_ns = MIN(slice->until_ns, filter->to_ns);
    if (slice->kind == SLICE_TOTAL)
        slice->count =
            count_in_part((uint32_t)slice->count, slice->until_ns - slice->time_ns, whole_ns);
}

static int take_slice(WindowFilter *filter, SliceEvent slice) {
    if (filter->place == BEFORE && reach_of(&slice) >= filter->from_ns)
        enter_window(filter);
    if (slice.time_ns > filter->to_ns) {
        leave_window(filter);
        return 0;
    }

    if (slice.kind == SLICE_BEGIN && ARRAY_PUSH(&filter->open, slice) < 0)
        return -ENOMEM;
    if (slice.kind == SLICE_END && filter->open.count > 0)
        filter->open.count--;
    if (filter->place == BEFORE)
        return 0;

    if (has_length(&slice))
        cut_to_fit(filter, &slice);
    filter_pass(&filter->out, slice);
    filter->kept_any = true;
    return 0;
}

static int take_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    WindowFilter *filter = CONTAINER_OF(sink, WindowFilter, sink);

    if (count == 0)
        return 0;

    filter->first_ns = MIN(filter->first_ns, slices[0].time_ns);
    filter->last_ns = MAX(filter->last_ns, reach_of(&slices[count - 1]));
    filter->out.error = error;
    for (size_t i = 0; i < count && filter->place != AFTER; i++)
        if (take_slice(filter, slices[i]) < 0)
            return error_oom(error);
    return filter_flush(&filter->out);
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    WindowFilter *filter = CONTAINER_OF(sink, WindowFilter, sink);

    filter->place = BEFORE;
    return filter->out.next->begin_track(filter->out.next, track, error);
}

static int finish(SliceSink *sink, Error *error) {
    WindowFilter *filter = CONTAINER_OF(sink, WindowFilter, sink);

    if (!filter->kept_any && filter->first_ns <= filter->last_ns &&
        strings_add(filter->warnings,
                    "--from and --to leave nothing of a timeline that lasts %s, from @%" PRIu64
                    " to @%" PRIu64,
                    format_duration(filter->last_ns - filter->first_ns).text, filter->first_ns,
                    filter->last_ns) < 0)
        return error_oom(error);
    return filter->out.next->finish(filter->out.next, error);
}

static void window_filter_free(SliceSink *sink) {
    WindowFilter *filter = CONTAINER_OF(sink, WindowFilter, sink);

    array_clear(&filter->open);
    free(filter);
}

int window_filter_new(uint64_t from_ns, uint64_t to_ns, Strings *warnings, SliceSink *next,
                      SliceSink **ret) {
    WindowFilter *filter = malloc(sizeof(*filter));
    if (!filter)
        return -ENOMEM;

    *filter = (WindowFilter){
        .sink = {begin_track, take_slices, finish, window_filter_free},
        .from_ns = from_ns,
        .to_ns = to_ns,
        .first_ns = UINT64_MAX,
        .warnings = warnings,
        .out.next = next,
    };
    *ret = &filter->sink;
    return 0;
}
