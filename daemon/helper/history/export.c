/* A process's history as a HISTORY_FILE. Nothing from after the freeze gets into it. */
#include "common/io.h"
#include "daemon/helper/history/process.h"

#define FLUSH_BYTES (256 * KIB)

typedef struct Exporter {
    ProcessHistory *process;
    int fd;
    Buffer out;
    uint64_t written;
    HistoryTables tables;
    uint32_t *numbers; /* Each chain's in the file, or 0 while it is not there. */
    ARRAY(uint32_t) path;
    Tally losses;

    /* Of the thread at hand. */
    uint64_t at_ns, end_ns;
} Exporter;

static void exporter_clear(Exporter *exporter) {
    array_clear(&exporter->out);
    array_clear(&exporter->path);
    history_tables_clear(&exporter->tables);
    free(exporter->numbers);
}

static int flush(Exporter *exporter) {
    exporter->written += exporter->out.count;
    return write_all(exporter->fd, exporter->out.items, TAKE(exporter->out.count, 0));
}

/* Gives the chain its number in the file, after its parents. */
static int renumber(Exporter *exporter, uint32_t *chain) {
    const ChainNode *nodes = exporter->process->chains.nodes.items;
    ChainLinks *links = &exporter->tables.links;

    for (uint32_t at = *chain; at && !exporter->numbers[at]; at = nodes[at - 1].parent)
        if (ARRAY_PUSH(&exporter->path, at) < 0)
            return -ENOMEM;
    while (exporter->path.count > 0) {
        uint32_t at = exporter->path.items[--exporter->path.count];
        const ChainNode *node = &nodes[at - 1];

        if (ARRAY_PUSH(links, (ChainLink){node->word, exporter->numbers[node->parent]}) < 0)
            return -ENOMEM;
        exporter->numbers[at] = (uint32_t)links->count;
    }
    *chain = exporter->numbers[*chain];
    return 0;
}

static void clip(HistoryEntry *entry, uint64_t from_ns, uint64_t to_ns) {
    uint64_t whole_ns = entry->length_ns;

    /* The wake-up may have come after the freeze. */
    uint64_t cut_ns = entry_end(entry) - MIN(entry_end(entry), to_ns);
    if (cut_ns > entry->facts.runnable_ns && entry->facts.waker.kind != WAKER_LOCK_OWNER)
        entry->facts.waker = (Waker){0};
    entry->facts.runnable_ns -= MIN(entry->facts.runnable_ns, cut_ns);
    to_ns = MIN(to_ns, entry_end(entry));
    entry->from_ns = MAX(from_ns, entry->from_ns);
    entry->length_ns = to_ns - entry->from_ns;
    entry->facts.runnable_ns = MIN(entry->facts.runnable_ns, entry->length_ns);
    if (entry->length_ns < whole_ns && entry->count > 1)
        entry->count =
            1 + (uint32_t)((entry->count - 1) * (double)entry->length_ns / (double)whole_ns);
}

static int write_entry(Exporter *exporter, HistoryEntry entry) {
    if (entry_end(&entry) < exporter->at_ns || entry.from_ns > exporter->end_ns)
        return 0;

    clip(&entry, exporter->at_ns, exporter->end_ns);
    if (entry.kind != ENTRY_SAMPLE && entry.kind != ENTRY_RUNNING && entry.length_ns == 0)
        return 0;
    if (entry.kind == ENTRY_LOST)
        tally_add(&exporter->losses, entry.from_ns, entry_end(&entry));
    if (renumber(exporter, &entry.stack) < 0 || renumber(exporter, &entry.facts.object) < 0 ||
        renumber(exporter, &entry.facts.waker_name) < 0 ||
        history_entry_append(&exporter->out, &exporter->at_ns, &entry) < 0)
        return -ENOMEM;
    return exporter->out.count < FLUSH_BYTES ? 0 : flush(exporter);
}

static int write_thread(Exporter *exporter, const ThreadHistory *thread, const EventEntries *tail,
                        HistoryThread *info) {
    LogReader reader = {thread->log.items, thread->log.count};
    uint64_t before = exporter->written + exporter->out.count;
    int r = 0;

    exporter->at_ns = info->start_ns;
    exporter->end_ns = info->end_ns;
    for (HistoryEntry entry; r >= 0 && log_read(&reader, &entry);)
        r = write_entry(exporter, entry);
    for (size_t i = 0; r >= 0 && i < tail->count; i++)
        r = write_entry(exporter, tail->items[i]);

    Bytes size = {NULL, exporter->written + exporter->out.count - before};
    return r < 0 ? r
                 : ARRAY_PUSH(&exporter->tables.streams,
                              (HistoryStream){info->tid, info->start_ns, size});
}

static int compare_statuses(const void *a, const void *b) {
    return COMPARE(((const ThreadStatus *)a)->thread.tid, ((const ThreadStatus *)b)->thread.tid);
}

static ThreadStatus *status_of(ThreadStatuses *statuses, const ThreadHistory *thread) {
    return thread->info.end_ns
               ? NULL
               : ARRAY_SEARCH(statuses, &(ThreadStatus){thread->info}, compare_statuses);
}

/* With hooks, a listing also tells of the births and exits whose events were lost. */
static void reconcile(ProcessHistory *process, const HistoryRequest *request,
                      ThreadStatuses *statuses) {
    ThreadHistory *thread, *next;

    ARRAY_SORT(statuses, compare_statuses);
    if (!process->settings.hooked)
        return;

    ARRAY_FOREACH(status, statuses) {
        if (status->hooked.flags & EVENT_FIRST)
            status->thread.start_ns = process_time(process, status->hooked.since_ns);
        process_list_thread(process, &status->thread, request->listed_ns);
    }
    HASH_ITER(hh, process->live, thread, next)
        if (!status_of(statuses, thread) && thread->at_ns + NS_PER_S < request->listed_ns &&
            process->losses.count + process->lost_events > 0)
            process_end_thread(process, thread, 0);
}

static int add_mark(Exporter *exporter, HistoryMark mark, uint64_t frozen_ns) {
    if (mark.kind == MARK_NONE || mark.kind == MARK_FIRST_TOUCH || mark.time_ns > frozen_ns)
        return 0;
    return renumber(exporter, &mark.stack) ?: ARRAY_PUSH(&exporter->tables.marks, mark);
}

static int add_marks_and_memory(Exporter *exporter, HistoryMark panic, uint64_t frozen_ns) {
    ARRAY_FOREACH(point, &exporter->process->memory)
        if (point->time_ns <= frozen_ns && ARRAY_PUSH(&exporter->tables.memory, *point) < 0)
            return -ENOMEM;
    ARRAY_FOREACH(mark, &exporter->process->marks)
        if (add_mark(exporter, *mark, frozen_ns) < 0)
            return -ENOMEM;
    return add_mark(exporter, panic, frozen_ns);
}

static int add_titles(Exporter *exporter, uint64_t frozen_ns) {
    ARRAY_FOREACH(each, &exporter->process->titles) {
        TitleSpan title = {each->from_ns, MIN(each->to_ns, frozen_ns), each->text};

        /* The title that the snapshot itself has read stands for its moment, if no other does. */
        title.from_ns =
            exporter->tables.titles.count ? title.from_ns : MIN(title.from_ns, frozen_ns);
        if (title.from_ns <= frozen_ns && (renumber(exporter, &title.text) < 0 ||
                                           ARRAY_PUSH(&exporter->tables.titles, title) < 0))
            return -ENOMEM;
    }
    return 0;
}

/* The snapshot's own listing is from just after the freeze, and serves no other. */
static int add_goroutines(Exporter *exporter, uint64_t frozen_ns) {
    ProcessHistory *process = exporter->process;
    size_t kept = 0;
    int r = 0;

    ARRAY_FOREACH(each, &process->goroutines) {
        GoroutineSighting sighting = *each;
        bool is_own = sighting.kind == SIGHTING_AT_SNAPSHOT;

        if (!is_own && sighting.time_ns < process->whole_from_ns)
            continue;
        if (!is_own)
            process->goroutines.items[kept++] = sighting;
        if (r >= 0 && (is_own || sighting.time_ns <= frozen_ns))
            r = renumber(exporter, &sighting.reason)
                    ?: renumber(exporter, &sighting.stack)
                    ?: ARRAY_PUSH(&exporter->tables.goroutines, sighting);
    }
    process->goroutines.count = kept;
    return r;
}

static int compare_frames(const void *a, const void *b) {
    return COMPARE(((const RuntimeFrame *)a)->word, ((const RuntimeFrame *)b)->word);
}

/* Those that the file's stacks have, once each. */
static int add_runtime_frames(Exporter *exporter) {
    RuntimeFrames *frames = &exporter->tables.frames;
    size_t kept = 0;

    ARRAY_FOREACH(link, &exporter->tables.links) {
        const RuntimeFrame *frame = process_runtime_frame(&exporter->process->runtime, link->word);

        if (frame && ARRAY_PUSH(frames, *frame) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(frames, compare_frames);
    ARRAY_FOREACH(frame, frames)
        if (kept == 0 || frames->items[kept - 1].word != frame->word)
            frames->items[kept++] = *frame;
    frames->count = kept;

    ARRAY_FOREACH(frame, frames)
        if (renumber(exporter, &frame->function) < 0 || renumber(exporter, &frame->file) < 0)
            return -ENOMEM;
    return 0;
}

int process_export(ProcessHistory *process, const HistoryRequest *request, ThreadStatuses *statuses,
                   int fd, HistoryReply *reply, Buffer *threads) {
    _cleanup_(exporter_clear)
        Exporter exporter = {process, fd, .tables = {process_sample_reach(process)},
                             calloc(process->chains.nodes.count + 1, sizeof(uint32_t))};
    HistoryMark panic = process_find_panic(process);
    int r = exporter.numbers ? 0 : -ENOMEM;

    reconcile(process, request, statuses);
    EACH_THREAD(thread, process) {
        const ThreadStatus *status = status_of(statuses, thread);
        HistoryThread info = thread->info;
        EventEntries tail = {.count = 0};

        info.start_ns = MAX(info.start_ns, process->whole_from_ns);
        info.end_ns = MIN(info.end_ns ?: status ? UINT64_MAX : thread->at_ns, request->frozen_ns);
        if (r < 0 || info.start_ns > info.end_ns)
            continue;
        if (status && thread->at_ns < request->frozen_ns)
            tail = entries_since_last_event(process, thread, status, request->seen_ns);
        r = write_thread(&exporter, thread, &tail, &info)
                ?: buffer_append(threads, &info, sizeof(info));
    }
    if (r >= 0)
        r = add_marks_and_memory(&exporter, panic, request->frozen_ns)
                ?: add_titles(&exporter, request->frozen_ns);
    if (r >= 0)
        r = add_goroutines(&exporter, request->frozen_ns) ?: add_runtime_frames(&exporter);
    if (r >= 0)
        r = history_tables_append(&exporter.out, &exporter.tables) ?: flush(&exporter);

    *reply = (HistoryReply){
        exporter.written, process->detail_from_ns, exporter.losses,        process->dropped_threads,
        panic.tid,        process->runtime.note,   process->goroutine_note};
    return r;
}
