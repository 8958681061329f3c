#include "daemon/engine/pt/live-filter.h"

#include <inttypes.h>

#include "common/lock.h"
#include "common/quantity.h"

static void take_as_applied(LiveFilter *filter) {
    memcpy(filter->applied, filter->wanted.ranges, sizeof(filter->applied));
    filter->applied_count = filter->refused ? 0 : filter->wanted.count;
}

static void note_trimming(const KernelFilter *filter, Strings *notes) {
    if (filter->trimmed_bytes > 0)
        strings_add(notes,
                    "--filter leaves out %" PRIu64 " byte%s at the start of its code, where a "
                    "kernel before Linux 5.18 cannot begin a range",
                    filter->trimmed_bytes, filter->trimmed_bytes == 1 ? "" : "s");
}

/* What is mapped now is the program that is about to exec, so this finds only malformed ranges. */
static int start_before_exec(const EngineSetup *setup, Error *error) {
    PtFilter unused;

    int r = filter_resolve(setup->visit, &(PtFilter){0}, &unused, error);
    if (r < 0 && r != -ENOENT)
        return r;

    code_map_clear(&setup->visit->code->map);
    return strings_add(setup->notes,
                       "everything is traced until what --filter names has been mapped");
}

int live_filter_start(LiveFilter *filter, const EngineSetup *setup, bool absolute_works,
                      Error *error) {
    Visit *visit = setup->visit;

    filter->absolute_works = absolute_works;
    filter->checked_ns = clock_ns(RECORDING_CLOCK);
    int r = visit_update_code(visit, &(CodeNews){0}, error);
    if (r < 0)
        return r;
    if (visit->tracee->request.at_exec)
        return start_before_exec(setup, error);

    r = filter_resolve(visit, &filter->first_seen, &filter->resolved, error);
    if (r >= 0)
        r = kernel_filter_make(visit, &filter->resolved, absolute_works, &filter->wanted, error);
    if (r < 0)
        return r == -ENOENT ? -EINVAL : r;

    take_as_applied(filter);
    note_trimming(&filter->wanted, setup->notes);
    return 0;
}

void live_filter_clear(LiveFilter *filter) {
    kernel_filter_clear(&filter->wanted);
}

bool live_filter_update(LiveFilter *filter, Visit *visit) {
    _cleanup_(kernel_filter_clear) KernelFilter wanted = {0};
    PtFilter resolved;
    Error trouble;

    int r = filter_resolve(visit, &filter->first_seen, &resolved, &trouble);
    bool changed = memcmp(&resolved, &filter->resolved, sizeof(resolved)) != 0;
    if (r >= 0 && changed)
        r = kernel_filter_make(visit, &resolved, filter->absolute_works, &wanted, &trouble);
    filter->resolved = resolved;

    LOCK_SCOPE(&filter->lock);
    filter->checked_ns = clock_ns(RECORDING_CLOCK);
    if (r < 0)
        filter->trouble = trouble;
    if (changed) {
        filter->wanted = TAKE(wanted, filter->wanted);
        filter->is_new = true;
        filter->refused = false;
    }
    return changed;
}

int live_filter_apply(LiveFilter *filter, const Ring *ring, Error *error) {
    LOCK_SCOPE(&filter->lock);

    int r = kernel_filter_apply(&filter->wanted, ring->fd, error);
    if (r < 0) {
        /* The thread would otherwise keep its old ranges. */
        kernel_filter_apply(&(KernelFilter){0}, ring->fd, &(Error){0});
        filter->trouble = *error;
        filter->refused = true;
    }
    if (TAKE(filter->is_new, false) && (filter->wanted.count > 0 || filter->applied_count > 0))
        filter->applied_ns = clock_ns(RECORDING_CLOCK);
    take_as_applied(filter);
    return r;
}

static uint64_t last_moment(const Capture *capture) {
    uint64_t end_ns = 0;

    ARRAY_FOREACH(copy, &capture->threads)
        end_ns = MAX(end_ns, (*copy)->end_ns);
    return end_ns;
}

int live_filter_describe(LiveFilter *filter, const Capture *capture, Manifest *manifest) {
    LOCK_SCOPE(&filter->lock);
    uint64_t end_ns = last_moment(capture);
    Strings *notes = &manifest->notes;

    if (filter->applied_ns > end_ns ||
        (filter->applied_count > 0 && capture->exec_ns > filter->checked_ns))
        return strings_add(notes,
                           "the recording ends before --filter had caught up with the "
                           "process's new code, so it may hold more than that names, or less");
    if (filter->applied_count == 0)
        strings_add(notes, "%s; %s traced without a filter",
                    *filter->trouble.text ? filter->trouble.text
                                          : "--filter was not mapped in time",
                    filter->refused ? "some or all threads are" : "everything is");

    for (size_t i = 0; i < filter->applied_count; i++)
        if (ARRAY_PUSH(&manifest->pt.filters, filter->applied[i]) < 0)
            return -ENOMEM;
    if (filter->applied_ns)
        strings_add(notes,
                    "--filter last changed %s before the end; until then, the trace may hold more "
                    "than it names, or less",
                    format_duration(end_ns - filter->applied_ns).text);
    note_trimming(&filter->wanted, notes);
    return 0;
}
