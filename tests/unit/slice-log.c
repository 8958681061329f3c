#include "tests/unit/slice-log.h"

#include <inttypes.h>

static int accept_track(_unused_ SliceSink *sink, _unused_ const Track *track,
                        _unused_ Error *error) {
    return 0;
}

static bool fits(SliceLog *log, const SliceEvent *slice) {
    size_t open = log->open.count;

    if (log->slices.count > 0 && slice->time_ns < log->slices.items[log->slices.count - 1].time_ns)
        return false;
    if (slice->kind == SLICE_GAP)
        return slice->depth == open && slice->until_ns >= slice->time_ns;
    if (slice->kind == SLICE_TOTAL)
        return slice->depth + 1 == open && slice->until_ns >= slice->time_ns;
    if (slice->kind == SLICE_BEGIN)
        return slice->depth == open && ARRAY_PUSH(&log->open, slice->symbol) == 0;
    log->open.count -= slice->kind == SLICE_END;
    return open > 0 && slice->depth == open - 1 && slice->symbol == log->open.items[open - 1];
}

static int keep_slices(SliceSink *sink, const SliceEvent *slices, size_t count,
                       _unused_ Error *error) {
    SliceLog *log = CONTAINER_OF(sink, SliceLog, sink);

    for (const SliceEvent *slice = slices; slice < slices + count; slice++)
        if (!fits(log, slice) || ARRAY_PUSH(&log->slices, *slice) < 0)
            cr_assert_fail("a slice is out of place after: %s", slice_log_text(log));
    return 0;
}

static int check_closed(SliceSink *sink, _unused_ Error *error) {
    cr_assert_eq(CONTAINER_OF(sink, SliceLog, sink)->open.count, 0);
    return 0;
}

static void slice_log_free(void *object) {
    SliceLog *log = object;

    array_clear(&log->slices);
    array_clear(&log->open);
    free(log);
}

SliceLog *slice_log_new(void) {
    SliceLog *log = at_teardown(slice_log_free, malloc(sizeof(*log)));

    *log = (SliceLog){{accept_track, keep_slices, check_closed}};
    return log;
}

static void draw(FILE *out, const SliceEvent *slice) {
    const char *mark = slice->evidence == SEEN_INFERRED  ? "?"
                       : slice->evidence == SEEN_CLIPPED ? "|"
                       : slice->evidence == SEEN_JUMP    ? ">"
                                                         : "";

    if (slice->kind == SLICE_BEGIN)
        fprintf(out, "%s%s(", mark, slice->symbol->name);
    else if (slice->kind == SLICE_END)
        fprintf(out, "%s)", mark);
    else if (slice->kind == SLICE_GAP)
        fputs(slice->cause, out);
    else if (slice->kind == SLICE_TOTAL)
        fprintf(out, "x%" PRIu64, slice->count);
    else
        fprintf(out, "*%s", slice->symbol->name);

    fprintf(out, "@%" PRIu64, slice->time_ns);
    if (slice->kind == SLICE_GAP || slice->kind == SLICE_TOTAL)
        fprintf(out, "-%" PRIu64, slice->until_ns);
}

const char *slice_log_text(const SliceLog *log) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    ARRAY_FOREACH(slice, &log->slices) {
        fputs(slice == log->slices.items ? "" : " ", out);
        draw(out, slice);
    }
    fclose(out);
    return at_teardown(free, text);
}
