#include "client/trace/trace.h"

#include "client/trace/history-names.h"
#include "client/trace/runtime-frames.h"
#include "client/trace/switched-off.h"
#include "common/io.h"
#include "common/text.h"

int thread_add_stream(TraceThread *thread, const char *kind, Bytes bytes) {
    TraceStream stream = {kind, bytes, thread->info->start_ns};

    return bytes.size > 0 ? ARRAY_PUSH(&thread->streams, stream) : 0;
}

Bytes thread_stream(const TraceThread *thread, const char *kind) {
    ARRAY_FOREACH(stream, &thread->streams)
        if (streq(stream->kind, kind))
            return stream->bytes;
    return (Bytes){0};
}

int trace_new(Trace **ret) {
    _cleanup_(trace_freep) Trace *trace = calloc(1, sizeof(*trace));
    if (!trace || symbol_pool_new(&trace->symbols) < 0 ||
        ARRAY_PUSH(&trace->processes, (TraceProcess){&trace->manifest}) < 0)
        return -ENOMEM;

    trace->window.to_ns = UINT64_MAX;
    *ret = TAKE_PTR(trace);
    return 0;
}

static void thread_clear(TraceThread *thread) {
    array_clear(&thread->streams);
    array_clear(&thread->history);
    array_clear(&thread->off_cpu);
    array_clear(&thread->gaps);
}

static void process_clear(Trace *trace, TraceProcess *process) {
    history_tables_clear(&process->history);
    array_clear(&process->titles);
    array_clear(&process->switched_off);
    array_clear(&process->named_words);
    manifest_clear(process->manifest);
    if (process->manifest != &trace->manifest)
        free(process->manifest);
}

void trace_free(Trace *trace) {
    if (!trace)
        return;

    ARRAY_FOREACH(thread, &trace->threads)
        thread_clear(thread);
    history_names_free(trace->history_names);
    runtime_functions_free(trace->runtime_functions);
    switched_off_clear(trace);
    array_clear(&trace->links);
    decoder_cache_clear(&trace->decoder_cache);
    ARRAY_FOREACH(space, &trace->spaces)
        address_space_free(*space);
    ARRAY_FOREACH(image, &trace->images)
        image_free(*image);
    ARRAY_FOREACH(file, &trace->mapped_files)
        unmap_file(file);
    ARRAY_FOREACH(map, &trace->perf_maps)
        perf_map_free(*map);
    ARRAY_FOREACH(buffer, &trace->buffers)
        array_clear(buffer);
    kallsyms_free(trace->kallsyms);
    array_clear(&trace->perf_maps);
    array_clear(&trace->buffers);
    array_clear(&trace->threads);
    array_clear(&trace->spaces);
    array_clear(&trace->images);
    array_clear(&trace->saved_images);
    array_clear(&trace->mapped_files);
    strings_clear(&trace->warnings);
    strings_clear(&trace->texts);
    symbol_pool_free(trace->symbols);
    ARRAY_FOREACH(process, &trace->processes)
        process_clear(trace, process);
    array_clear(&trace->processes);
    free(trace);
}

const char *trace_keep_text(Trace *trace, const char *text) {
    if (strings_add(&trace->texts, "%s", text) < 0)
        return NULL;
    return trace->texts.items[trace->texts.count - 1];
}

AddressSpace *trace_add_space(Trace *trace, const Regions *mappings) {
    AddressSpace *space;

    if (ARRAY_RESERVE(&trace->spaces, 1) < 0 ||
        address_space_new(trace->symbols, mappings->items, mappings->count, &space) < 0)
        return NULL;
    return trace->spaces.items[trace->spaces.count++] = space;
}

int trace_add_process(Trace *trace) {
    Manifest *manifest =
        ARRAY_RESERVE(&trace->processes, 1) < 0 ? NULL : calloc(1, sizeof(*manifest));

    return manifest
               ? ARRAY_PUSH(&trace->processes,
                            (TraceProcess){manifest, .chains_before = (uint32_t)trace->links.count})
               : -ENOMEM;
}

const char *process_title_in(const TraceProcess *process, TimeWindow window) {
    uint64_t half_ns = (window.to_ns - window.from_ns) / 2;
    size_t begun = ARRAY_COUNT_UP_TO(&process->titles, window.from_ns, window.from_ns + half_ns);
    if (begun == 0)
        return NULL;

    const ProcessTitle *title = &process->titles.items[begun - 1];
    uint64_t from_ns = MAX(title->window.from_ns, window.from_ns);
    return MIN(title->window.to_ns, window.to_ns) >= from_ns + half_ns ? title->text : NULL;
}

static int compare_threads(const void *left, const void *right) {
    const ManifestThread *a = ((const TraceThread *)left)->info;
    const ManifestThread *b = ((const TraceThread *)right)->info;

    return COMPARE(a->tid, b->tid) ?: COMPARE(a->start_ns, b->start_ns);
}

static int compare_gaps(const void *a, const void *b) {
    return COMPARE((*(const ManifestGap *const *)a)->from_ns,
                   (*(const ManifestGap *const *)b)->from_ns);
}

static int collect_gaps(const Manifest *manifest, TraceThread *thread) {
    const ManifestThread *info = thread->info;

    ARRAY_FOREACH(gap, &manifest->gaps)
        if ((gap->tid == 0 || gap->tid == info->tid) && gap->from_ns <= info->end_ns &&
            gap->to_ns >= info->start_ns && ARRAY_PUSH(&thread->gaps, gap) < 0)
            return -ENOMEM;
    ARRAY_SORT(&thread->gaps, compare_gaps);
    return 0;
}

int trace_add_threads(Trace *trace, AddressSpace *space) {
    TraceProcess *process = trace_newest_process(trace);
    const Manifest *manifest = process->manifest;

    process->space = space;
    ARRAY_FOREACH(info, &manifest->threads)
        if (ARRAY_PUSH(&trace->threads, (TraceThread){manifest->process.pid, info, space,
                                                      .process = trace->processes.count - 1}) < 0 ||
            collect_gaps(manifest, &trace->threads.items[trace->threads.count - 1]) < 0)
            return -ENOMEM;
    trace_sort_threads(trace);
    return 0;
}

void trace_sort_threads(Trace *trace) {
    ARRAY_SORT(&trace->threads, compare_threads);
}

void trace_keep_threads(Trace *trace, bool (*wanted)(const Trace *, const TraceThread *)) {
    size_t kept = 0;

    ARRAY_FOREACH(thread, &trace->threads)
        if (wanted(trace, thread))
            trace->threads.items[kept++] = *thread;
        else
            thread_clear(thread);
    trace->threads.count = kept;
}

TraceThread *trace_find_thread(Trace *trace, pid_t tid, uint64_t time_ns) {
    TraceThread *found = NULL;

    for (size_t n = ARRAY_COUNT_UP_TO(&trace->threads, info->tid, tid);
         n > 0 && trace->threads.items[n - 1].info->tid == tid; n--) {
        found = &trace->threads.items[n - 1];
        if (found->info->start_ns <= time_ns)
            break;
    }
    return found;
}

const ManifestAlert *trace_alert(const Trace *trace) {
    ARRAY_FOREACH(process, &trace->processes) {
        const ManifestAlert *alert = &process->manifest->alert;

        if (alert->starts_at || alert->fingerprint || alert->generator_url ||
            alert->annotations.count > 0)
            return alert;
    }
    return NULL;
}

TraceThread *trace_find_waker(Trace *trace, const Waker *waker, uint64_t time_ns) {
    TraceThread *thread =
        waker_has_ids(waker) ? trace_find_thread(trace, waker->tid, time_ns) : NULL;

    return thread && thread->pid == waker->pid ? thread : NULL;
}

const TraceProcess *trace_find_process(const Trace *trace, pid_t pid, uint64_t time_ns) {
    const TraceProcess *found = NULL;

    ARRAY_FOREACH(process, &trace->processes)
        if (process_pid(process) == pid &&
            (!found || ARRAY_FIND(thread, &process->manifest->threads,
                                  thread->start_ns <= time_ns && time_ns <= thread->end_ns)))
            found = process;
    return found;
}

uint64_t trace_wrapped_coverage_ns(const Trace *trace, const char *kind) {
    uint64_t covered_ns = UINT64_MAX;

    ARRAY_FOREACH(thread, &trace->threads)
        ARRAY_FOREACH(stream, &thread->streams) {
            uint64_t end_ns = thread->info->end_ns;

            if (stream->whole_from_ns > thread->info->start_ns &&
                (!kind || streq(stream->kind, kind)))
                covered_ns = MIN(covered_ns, end_ns - MIN(end_ns, stream->whole_from_ns));
        }
    return covered_ns == UINT64_MAX ? 0 : covered_ns;
}
