#include "client/source/perf-aux.h"

#include "client/decode/pt/pt-piece.h"
#include "client/source/splice.h"

enum { MAX_PADDING = 7, MIN_OVERLAP = 256 };

typedef struct Joiner {
    const PerfFile *file;
    Trace *trace;
    AuxRuns *runs;
    Error *error;
    Splice run;
    size_t next_loss;
    size_t n_breaks;
} Joiner;

static void joiner_clear(Joiner *joiner) {
    splice_clear(&joiner->run);
}

static Bytes part_of(Bytes bytes, size_t from, size_t to) {
    return (Bytes){bytes.data + from, to > from ? to - from : 0};
}

static int end_run(Joiner *joiner, const AuxChunk *chunk) {
    AuxRun run = {chunk->buffer, chunk->tid};

    int r = splice_finish(&joiner->run, joiner->trace, &run.bytes, joiner->error);
    if (r < 0)
        return r;
    return run.bytes.size > 0 && ARRAY_PUSH(joiner->runs, run) < 0 ? error_oom(joiner->error) : 0;
}

/* Where one chunk stops, and where in the next the stream goes on. */
typedef struct Seam {
    bool joins;
    size_t end;
    size_t begin;
} Seam;

static Seam seam_by_offset(const AuxChunk *chunk, const AuxChunk *next) {
    uint64_t distance = next->offset - chunk->offset;

    if (distance > chunk->bytes.size || chunk->bytes.size - distance > MAX_PADDING)
        return (Seam){.end = chunk->bytes.size};
    return (Seam){true, distance, 0};
}

/* How many bytes at the end of `tail` are also the start of `newer`, if enough to rule out chance.
 */
static size_t short_overlap(Bytes tail, Bytes newer) {
    const uint8_t *end = tail.data + tail.size;

    /* A loop can write the same packets again and again, so the first match may be a false one. */
    for (const uint8_t *found = end - MIN(tail.size, newer.size);
         newer.size >= MIN_OVERLAP &&
         (found = memmem(found, (size_t)(end - found), newer.data, MIN_OVERLAP));
         found++)
        if (memcmp(found, newer.data, (size_t)(end - found)) == 0)
            return (size_t)(end - found);
    return 0;
}

/* The same for less, provided that it has the `least` bytes from the last PSB on. */
static size_t tiny_overlap(Bytes tail, Bytes newer, size_t least) {
    for (size_t size = MIN(MIN(tail.size, newer.size), MIN_OVERLAP); size >= least && size > 0;
         size--)
        if (memcmp(tail.data + tail.size - size, newer.data, size) == 0)
            return size;
    return 0;
}

/* A snapshot's offset tells nothing once the ring has wrapped, so look for the last one's end. */
static Seam seam_by_content(Bytes older, Bytes newer) {
    size_t last_psb = 0, end = older.size;

    while (end > 0 && older.size - end < MAX_PADDING && older.data[end - 1] == 0)
        end--;
    for (size_t psb = pt_find_psb(older, 0); psb < older.size;
         psb = pt_find_psb(older, psb + PSB_BYTES))
        last_psb = psb;

    /* A PSB with little after it would be found at any other PSB. */
    Bytes tail = part_of(older, MIN(last_psb, end - MIN(end, MIN_OVERLAP)), end);
    const uint8_t *found = tail.size ? memmem(newer.data, newer.size, tail.data, tail.size) : NULL;
    size_t begin = found ? (size_t)(found - newer.data) + tail.size : short_overlap(tail, newer) ?: tiny_overlap(tail, newer, end - last_psb);

    return (Seam){begin > 0, begin > 0 ? end : older.size, begin};
}

/* Takes the next loss that lies in the first `size` bytes of the chunk, or just after them. */
static bool take_loss(Joiner *joiner, const AuxChunk *chunk, size_t size, size_t *ret_at) {
    while (!joiner->file->snapshots && joiner->next_loss < joiner->file->losses.count) {
        const AuxLoss *loss = &joiner->file->losses.items[joiner->next_loss];

        if ((COMPARE(loss->buffer, chunk->buffer) ?: COMPARE(loss->offset, chunk->offset + size)) >
            0)
            break;

        joiner->next_loss++;
        *ret_at = loss->offset - chunk->offset;
        if (loss->buffer == chunk->buffer && *ret_at <= size)
            return true;
    }
    return false;
}

static int add_chunk(Joiner *joiner, const AuxChunk *chunk, size_t begin, size_t end) {
    for (size_t at; take_loss(joiner, chunk, end, &at); begin = at) {
        splice_refer(&joiner->run, part_of(chunk->bytes, begin, at));
        joiner->n_breaks++;

        int r = end_run(joiner, chunk);
        if (r < 0)
            return r;
    }
    splice_refer(&joiner->run, part_of(chunk->bytes, begin, end));
    return 0;
}

static int warn_of_breaks(const Joiner *joiner) {
    if (joiner->n_breaks == 0)
        return 0;
    return strings_add(&joiner->trace->warnings, "PT data is missing in %zu place%s, %s",
                       joiner->n_breaks, joiner->n_breaks == 1 ? "" : "s",
                       joiner->file->snapshots
                           ? "between snapshots that do not overlap"
                           : "as when perf cannot keep up; give it a larger buffer, as in -m,64M");
}

int perf_aux_join(const PerfFile *file, Trace *trace, AuxRuns *runs, Error *error) {
    _cleanup_(joiner_clear) Joiner joiner = {file, trace, runs, error};
    size_t begin = 0;

    ARRAY_FOREACH(chunk, &file->chunks) {
        const AuxChunk *next = chunk + 1;
        Seam seam = {.end = chunk->bytes.size};

        if (next < file->chunks.items + file->chunks.count && next->buffer == chunk->buffer) {
            seam = file->snapshots ? seam_by_content(chunk->bytes, next->bytes)
                                   : seam_by_offset(chunk, next);
            joiner.n_breaks += !seam.joins;
        }

        /* The seam before may lie within what this one takes for padding. */
        if (seam.joins && begin > seam.end)
            seam.begin += begin - seam.end;

        int r = add_chunk(&joiner, chunk, begin, seam.end);
        if (r >= 0 && !seam.joins)
            r = end_run(&joiner, chunk);
        if (r < 0)
            return r;
        begin = seam.begin;
    }
    return warn_of_breaks(&joiner) < 0 ? error_oom(error) : 0;
}
