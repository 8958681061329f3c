#include "proto/trail-file.h"
#include "client/source/foreign-images.h"
#include "client/source/readers.h"
#include "client/source/trail-rings.h"
#include "common/cursor.h"
#include "common/hash.h"
#include "common/io.h"
#include "common/text.h"

/* One process, between execs. */
typedef struct Run {
    uint64_t id;
    pid_t pid;
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t finishes; /* More than one, if an exec has failed. */
    Regions regions;
    Buffer names;
    AddressSpace *space;
    Bytes kept_names;
    UT_hash_handle hh;
} Run;

typedef struct RunThreadKey {
    Run *run;
    uint64_t tid;
} RunThreadKey;

/* One thread of a run. */
typedef struct RunThread {
    RunThreadKey key;
    char name[sizeof(((TrailChunk *)0)->thread_name) + 1];
    ARRAY(Bytes) pieces;
    LeftRing ring;
    uint64_t ring_finish; /* Which of the run's finishes writes that out, or 0 without a ring. */
    UT_hash_handle hh;
} RunThread;

typedef struct Reader {
    Trace *trace;
    ForeignImages images;
    Run *runs;
    RunThread *threads;
    ClockReading first, last;
    bool damaged;
    bool lacks_rings;
} Reader;

static void reader_clear(Reader *reader) {
    for (Run *run = reader->runs; run; run = run->hh.next) {
        array_clear(&run->regions);
        array_clear(&run->names);
    }
    for (RunThread *found = reader->threads; found; found = found->hh.next)
        array_clear(&found->pieces);
    HASH_FREE(reader->runs);
    HASH_FREE(reader->threads);
    foreign_images_clear(&reader->images);
}

bool trail_file_recognize(int fd) {
    _cleanup_close_ int file_fd = reopen_regular(fd);
    uint64_t magic;

    return file_fd >= 0 && read_all(file_fd, &magic, sizeof(magic)) == sizeof(magic) &&
           magic << 8 == TRAIL_FILE_MAGIC << 8;
}

static Run *run_of(Reader *reader, const TrailChunk *chunk) {
    Run *run = HASH_GET(reader->runs, id, &chunk->run);

    if (!run && (run = HASH_NEW(reader->runs, id, &chunk->run))) {
        run->pid = (pid_t)chunk->pid;
        run->first_ns = chunk->ns;
    }
    return run;
}

static int take_start(Reader *reader, Run *run, Cursor body) {
    uint64_t parent_id = cursor_u64(&body);
    const Run *parent = HASH_GET(reader->runs, id, &parent_id);

    if (parent && parent != run && run->regions.count == 0)
        ARRAY_FOREACH(region, &parent->regions)
            if (ARRAY_PUSH(&run->regions, *region) < 0)
                return -ENOMEM;
    return 0;
}

/* All modules are listed again whenever one is loaded. */
static bool is_still_mapped(const Regions *regions, const Region *region) {
    for (size_t i = regions->count; i > 0; i--) {
        const Region *known = &regions->items[i - 1];

        if (known->start < region->end && region->start < known->end)
            return known->start == region->start && known->image == region->image &&
                   streq(known->path, region->path);
    }
    return false;
}

static int take_module(Reader *reader, Run *run, const TrailChunk *chunk, Cursor body) {
    TrailModule module;

    cursor_read(&body, &module, sizeof(module));
    Region region = {module.start, module.end, module.offset, chunk->ns,
                     .path = cursor_string(&body)};
    if (body.failed || module.end < module.start ||
        module.build_id_size > sizeof(module.build_id)) {
        reader->damaged = true;
        return 0;
    }

    int r = foreign_images_resolve(&reader->images, &region,
                                   (Bytes){module.build_id, module.build_id_size});
    return r < 0 || is_still_mapped(&run->regions, &region) ? r : ARRAY_PUSH(&run->regions, region);
}

static RunThread *thread_of(Reader *reader, Run *run, const TrailChunk *chunk) {
    RunThreadKey key = {run, chunk->tid};
    RunThread *found = HASH_GET_OR_NEW(reader->threads, key, &key);

    if (found)
        memcpy(found->name, chunk->thread_name, sizeof(chunk->thread_name));
    return found;
}

static int take_ring(Reader *reader, Run *run, const TrailChunk *chunk, Cursor body) {
    RunThread *found = thread_of(reader, run, chunk);
    TrailRingTaken taken;
    if (!found)
        return -ENOMEM;

    cursor_read(&body, &taken, sizeof(taken));
    if (!found->ring_finish || found->ring.slot != taken.slot || found->ring.next != taken.first)
        found->ring = (LeftRing){run->id, taken.slot, taken.first};
    found->ring_finish = body.failed ? 0 : run->finishes + 1;
    return 0;
}

static TrailEvent event_at(const uint8_t *at) {
    TrailEvent event;

    memcpy(&event, at, sizeof(event));
    return event;
}

/* Takes events for as long as they are all intact, or all not. */
static Bytes take_while(Cursor *cursor, bool intact) {
    size_t size = 0;

    for (; cursor->left - size >= sizeof(TrailEvent); size += sizeof(TrailEvent)) {
        TrailEvent event = event_at(cursor->at + size);

        if (trail_is_intact(&event) != intact)
            break;
    }
    return cursor_bytes(cursor, size);
}

/* The event that stands for damage has no time, and so takes that of the one before it. */
static int take_events(Reader *reader, Run *run, const TrailChunk *chunk, Cursor body) {
    static const TrailEvent damage = {(uint64_t)TRAIL_LOST << TRAIL_ADDRESS_BITS |
                                      TRAIL_LOSS_DAMAGE};

    while (body.left >= sizeof(TrailEvent)) {
        Bytes piece = take_while(&body, true);

        if (piece.size == 0) {
            take_while(&body, false);
            reader->damaged = true;
            piece = (Bytes){(const uint8_t *)&damage, sizeof(damage)};
        }

        RunThread *found = thread_of(reader, run, chunk);
        if (!found || ARRAY_PUSH(&found->pieces, piece) < 0)
            return -ENOMEM;
        found->ring.next += piece.size / sizeof(TrailEvent);
        found->ring.last = piece.data + piece.size - sizeof(TrailEvent);
    }
    return 0;
}

static int take_chunk(Reader *reader, const TrailChunk *chunk, Bytes body) {
    ClockReading clocks = {chunk->ns, chunk->tsc, .realtime_ns = chunk->realtime_ns};
    Run *run = run_of(reader, chunk);
    if (!run)
        return -ENOMEM;

    if (reader->first.tsc == 0)
        reader->first = clocks;
    reader->last = clocks;
    run->last_ns = chunk->ns;

    switch (chunk->kind) {
    case TRAIL_CHUNK_START:
        return take_start(reader, run, cursor_over(body));
    case TRAIL_CHUNK_MODULE:
        return take_module(reader, run, chunk, cursor_over(body));
    case TRAIL_CHUNK_NAMES:
        return buffer_append(&run->names, body.data, body.size);
    case TRAIL_CHUNK_EVENTS:
        return take_events(reader, run, chunk, cursor_over(body));
    case TRAIL_CHUNK_RING:
        return take_ring(reader, run, chunk, cursor_over(body));
    case TRAIL_CHUNK_FINISH:
        run->finishes++;
        return 0;
    default:
        return 0;
    }
}

/* How far it is to the next thing that looks like a chunk, or else to the end. */
static size_t distance_to_chunk(Cursor cursor) {
    const uint64_t magic = TRAIL_FILE_MAGIC;
    const uint8_t *found =
        cursor.left > 0 ? memmem(cursor.at, cursor.left, &magic, sizeof(magic)) : NULL;

    return found ? (size_t)(found - cursor.at) : cursor.left;
}

static int read_chunks(Reader *reader, Bytes file) {
    for (Cursor cursor = cursor_over(file); cursor.left > 0;) {
        size_t junk = distance_to_chunk(cursor);
        TrailChunk chunk;

        if (cursor.left - junk < sizeof(chunk))
            junk = cursor.left;
        reader->damaged |= junk > 0;
        cursor_skip(&cursor, junk);
        if (cursor.left == 0)
            break;

        /* A write that was cut short may be followed by another process's. */
        cursor_read(&cursor, &chunk, sizeof(chunk));
        Cursor after = cursor;
        cursor_skip(&after, chunk.size);
        size_t size = !after.failed && distance_to_chunk(after) == 0
                          ? chunk.size
                          : MIN(chunk.size, distance_to_chunk(cursor));

        reader->damaged |= size < chunk.size;
        if (take_chunk(reader, &chunk, cursor_bytes(&cursor, size)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool has_left_ring(const RunThread *found) {
    TrailEvent last = found->ring.last ? event_at(found->ring.last) : (TrailEvent){0};

    return found->ring_finish > found->key.run->finishes && trail_kind(&last) != TRAIL_THREAD_END;
}

/* Its last event may be later than anything that the file tells of. */
static int add_left_events(Reader *reader, RunThread *found) {
    Trace *trace = reader->trace;
    Run *run = found->key.run;
    Bytes events;

    int r = left_ring_read(trace, &found->ring, &events);
    reader->lacks_rings |= r == -ENOENT;
    if (r < 0 || events.size == 0)
        return r == -ENOMEM ? r : 0;

    TrailEvent last = event_at(events.data + events.size - sizeof(last));
    run->last_ns = MAX(run->last_ns, tsc_to_ns(&trace->manifest.tsc, last.tsc));
    if (run->last_ns > reader->last.ns)
        reader->last = (ClockReading){run->last_ns, last.tsc,
                                      .realtime_ns = reader->last.realtime_ns +
                                                     (run->last_ns - reader->last.ns)};
    return ARRAY_PUSH(&found->pieces, events);
}

/* Afterwards, only threads with events remain. */
static int read_left_rings(Reader *reader) {
    for (RunThread *found = reader->threads, *next; found; found = next) {
        next = found->hh.next;
        if (has_left_ring(found) && add_left_events(reader, found) < 0)
            return -ENOMEM;
        if (found->pieces.count == 0) {
            HASH_DEL(reader->threads, found);
            free(found);
        }
    }
    return 0;
}

static int finish_run(Trace *trace, Run *run) {
    run->space = trace_add_space(trace, &run->regions);
    if (!run->space || ARRAY_RESERVE(&trace->buffers, 1) < 0)
        return -ENOMEM;

    run->kept_names = buffer_bytes(&run->names);
    return ARRAY_PUSH(&trace->buffers, TAKE_STRUCT(run->names));
}

/* A thread that did not end lasted until its process's last write. */
static int describe_thread(Manifest *manifest, const RunThread *found) {
    Bytes last_piece = found->pieces.items[found->pieces.count - 1];
    TrailEvent first = event_at(found->pieces.items[0].data);
    TrailEvent last = event_at(last_piece.data + last_piece.size - sizeof(last));
    ManifestThread thread = {
        .tid = (pid_t)found->key.tid,
        .start_ns = first.tsc ? tsc_to_ns(&manifest->tsc, first.tsc) : found->key.run->first_ns,
        .end_ns = found->key.run->last_ns,
    };

    if (trail_kind(&last) == TRAIL_THREAD_END)
        thread.end_ns = MIN(thread.end_ns, tsc_to_ns(&manifest->tsc, last.tsc));
    thread.start_ns = MIN(thread.start_ns, thread.end_ns);
    if (ARRAY_RESERVE(&manifest->threads, 1) < 0 || text_assign(&thread.name, found->name) < 0)
        return -ENOMEM;
    return ARRAY_PUSH(&manifest->threads, thread);
}

static int add_threads(Reader *reader) {
    Trace *trace = reader->trace;
    _cleanup_(array_clear) ARRAY(RunThread *) threads = {0}; /* As the manifest's threads. */

    for (Run *run = reader->runs; run; run = run->hh.next)
        if (finish_run(trace, run) < 0)
            return -ENOMEM;
    for (RunThread *found = reader->threads; found; found = found->hh.next)
        if (describe_thread(&trace->manifest, found) < 0 || ARRAY_PUSH(&threads, found) < 0)
            return -ENOMEM;
    if (threads.count == 0 || trace_add_threads(trace, NULL) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(thread, &trace->threads) {
        RunThread *found = threads.items[thread->info - trace->manifest.threads.items];
        const Run *run = found->key.run;

        thread->pid = run->pid;
        thread->space = run->space;
        if (thread_add_stream(thread, TRAIL_NAMES_FILE, run->kept_names) < 0)
            return -ENOMEM;
        ARRAY_FOREACH(piece, &found->pieces)
            if (thread_add_stream(thread, TRAIL_FILE, *piece) < 0)
                return -ENOMEM;
        if (thread->pid == trace->manifest.process.pid && thread->info->tid == thread->pid &&
            text_assign(&trace->manifest.process.name, thread->info->name) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int describe(const Reader *reader, Manifest *manifest) {
    manifest->frozen_at = reader->last;
    manifest->process.pid = reader->runs->pid;
    return text_assign(&manifest->process.name, reader->threads->name)
               ?: strings_add(&manifest->engines, "trail");
}

static int add_warnings(const Reader *reader, Strings *warnings) {
    if (reader->damaged)
        return strings_add(warnings, "the file is cut short or damaged; some events are lost");
    if (reader->lacks_rings)
        return strings_add(warnings, "a process did not exit, and its last calls are missing: "
                                     "they were left beside the file, in PATH" TRAIL_RINGS_SUFFIX);
    return 0;
}

int trail_file_read(Trace *trace, Bytes file, Error *error) {
    _cleanup_(reader_clear) Reader reader = {trace, {.trace = trace}};
    Cursor start = cursor_over(file);

    trace->off_cpu_unknown = true;
    if (cursor_u64(&start) > TRAIL_FILE_MAGIC)
        return error_set(error, -EPROTONOSUPPORT, "a later libpttrail wrote it; upgrade pttrace");
    if (read_chunks(&reader, file) < 0)
        return error_oom(error);

    trace->manifest.tsc = tsc_conversion_between(&reader.first, &reader.last);
    if (read_left_rings(&reader) < 0)
        return error_oom(error);
    if (!reader.runs || !reader.threads)
        return error_set(error, -ENODATA,
                         "it holds no events: the program died and its PATH" TRAIL_RINGS_SUFFIX
                         " is gone, or it was "
                         "compiled without `pkg-config --cflags pttrail`");

    if (describe(&reader, &trace->manifest) < 0 || add_threads(&reader) < 0 ||
        add_warnings(&reader, &trace->warnings) < 0)
        return error_oom(error);
    return 0;
}
