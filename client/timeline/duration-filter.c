/*
 * A begin waits until its slice has either lasted long enough or ended. Whatever ends inside a
 * slice that still waits is shorter yet, so only open slices wait, and the samples and gaps among
 * them.
 */
#include "client/timeline/filter.h"
#include "common/quantity.h"

/* With more waiting than this, the oldest slice is kept whatever its length. */
enum { MAX_WAITING = 1 << 20 };

typedef struct DurationFilter {
    SliceSink sink;
    uint64_t min_ns;
    ARRAY(SliceEvent) queue;
    size_t head; /* Those before it have been passed on. The one at it is a begin. */
    ARRAY(const Symbol *) shown;
    bool dropped_any;
    bool kept_any;
    Strings *warnings;
    FilterOutput out;
} DurationFilter;

static bool is_of_samples(const SliceEvent *slice) {
    return slice->kind == SLICE_SAMPLE ||
           (slice->kind == SLICE_TOTAL && slice->total == TOTAL_FOLDED_SAMPLES);
}

static int pass_on(DurationFilter *filter, SliceEvent slice) {
    uint32_t levels = (uint32_t)filter->shown.count;

    if (slice.kind == SLICE_BEGIN) {
        if (ARRAY_PUSH(&filter->shown, slice.symbol) < 0)
            return -ENOMEM;
        filter->kept_any = true;
    } else if (slice.kind == SLICE_GAP) {
        slice.depth = MIN(slice.depth, levels);
    } else if (slice.depth >= levels) {
        if (!is_of_samples(&slice) || levels == 0)
            return 0;
        slice.depth = levels - 1;
        if (slice.kind == SLICE_SAMPLE)
            slice.symbol = filter->shown.items[slice.depth];
    }
    filter_pass(&filter->out, slice);
    return 0;
}

static inline int release(DurationFilter *filter, uint64_t now_ns) {
    for (; filter->head < filter->queue.count; filter->head++) {
        const SliceEvent *oldest = &filter->queue.items[filter->head];

        if (oldest->kind == SLICE_BEGIN && now_ns - oldest->time_ns < filter->min_ns &&
            filter->queue.count - filter->head <= MAX_WAITING)
            break;
        if (pass_on(filter, *oldest) < 0)
            return -ENOMEM;
    }
    if (filter->head > filter->queue.count / 2) {
        ARRAY_REMOVE(&filter->queue, 0, filter->head);
        filter->head = 0;
    }
    return 0;
}

static void drop_innermost(DurationFilter *filter) {
    size_t at = filter->queue.count - 1;

    while (filter->queue.items[at].kind != SLICE_BEGIN)
        at--;
    ARRAY_REMOVE(&filter->queue, at, 1);
    filter->dropped_any = true;
}

static int take_slice(DurationFilter *filter, const SliceEvent *slice) {
    if (release(filter, slice->time_ns) < 0)
        return -ENOMEM;

    if (slice->kind != SLICE_END)
        return ARRAY_PUSH(&filter->queue, *slice);

    if (filter->head < filter->queue.count) {
        drop_innermost(filter);
    } else if (filter->shown.count > 0) {
        filter->shown.count--;
        filter_pass(&filter->out, *slice);
    }
    return 0;
}

static int take_slices(SliceSink *sink, const SliceEvent *slices, size_t count, Error *error) {
    DurationFilter *filter = CONTAINER_OF(sink, DurationFilter, sink);

    filter->out.error = error;
    for (size_t i = 0; i < count; i++)
        if (take_slice(filter, &slices[i]) < 0)
            return error_oom(error);

    /* This may be the track's last batch, and may end with a gap. */
    if (count > 0 && release(filter, slices[count - 1].time_ns) < 0)
        return error_oom(error);
    return filter_flush(&filter->out);
}

static int begin_track(SliceSink *sink, const Track *track, Error *error) {
    SliceSink *next = CONTAINER_OF(sink, DurationFilter, sink)->out.next;

    return next->begin_track(next, track, error);
}

static int finish(SliceSink *sink, Error *error) {
    DurationFilter *filter = CONTAINER_OF(sink, DurationFilter, sink);

    if (filter->dropped_any && !filter->kept_any &&
        strings_add(filter->warnings, "--min-duration leaves nothing: no call lasts %s",
                    format_duration(filter->min_ns).text) < 0)
        return error_oom(error);
    return filter->out.next->finish(filter->out.next, error);
}

static void duration_filter_free(SliceSink *sink) {
    DurationFilter *filter = CONTAINER_OF(sink, DurationFilter, sink);

    array_clear(&filter->queue);
    array_clear(&filter->shown);
    free(filter);
}

int duration_filter_new(uint64_t min_ns, Strings *warnings, SliceSink *next, SliceSink **ret) {
    DurationFilter *filter = malloc(sizeof(*filter));
    if (!filter)
        return -ENOMEM;

    *filter = (DurationFilter){
        .sink = {begin_track, take_slices, finish, duration_filter_free},
        .min_ns = min_ns,
        .warnings = warnings,
        .out.next = next,
    };
    *ret = &filter->sink;
    return 0;
}
