/* The layouts are those of the kernel's tools/perf/Documentation/perf.data-file-format.txt. */
#include "client/source/perf-file.h"

#include <inttypes.h>

#include "client/source/perf-events.h"
#include "client/source/perf-features.h"
#include "common/text.h"

enum {
    PIPE_HEADER_BYTES = 16,
    RECORDS_TO_TRUST = 3, /* So many in a row end a damaged stretch. */
};

typedef struct FileHeader {
    uint64_t magic, size, attr_entry_size;
    PerfSection attrs, data, event_types;
    uint64_t features; /* The first 64 bits of 256. */
} FileHeader;

typedef struct Parser {
    PerfFile *file;
    Trace *trace;
    Bytes input;
    PerfEvents events;
    uint64_t n_lost;
    size_t n_damaged;
    bool cut;
} Parser;

static void parser_clear(Parser *parser) {
    perf_events_clear(&parser->events);
}

static Bytes rest_of(Cursor *cursor) {
    return cursor_bytes(cursor, cursor->left);
}

/* As much of the section as the file holds. */
static Bytes section_bytes(Parser *parser, PerfSection section) {
    uint64_t offset = MIN(section.offset, parser->input.size);
    uint64_t size = MIN(section.size, parser->input.size - offset);

    parser->cut |= size < section.size;
    return (Bytes){parser->input.data + offset, size};
}

static int read_attr_record(Parser *parser, Bytes body) {
    Cursor cursor = cursor_over(body);
    struct perf_event_attr head;

    bytes_read_versioned(body, &head, sizeof(head));
    Bytes attr = cursor_bytes(&cursor, head.size);
    return perf_events_add(&parser->events, attr, rest_of(&cursor));
}

/* The data that follows some records, outside their stated size. */
static Bytes take_payload(Parser *parser, Cursor *stream, uint64_t size) {
    parser->cut |= size > stream->left;
    return cursor_bytes(stream, MIN(size, stream->left));
}

static int read_auxtrace(Parser *parser, Cursor *body, Cursor *stream) {
    struct {
        uint64_t size, offset, tsc;
        int32_t index, tid, cpu;
    } head;

    bytes_read_versioned(rest_of(body), &head, sizeof(head));
    AuxChunk chunk = {parser->events.info.per_cpu ? head.cpu : head.tid, head.tid, head.offset,
                      take_payload(parser, stream, head.size)};
    if (chunk.bytes.size == 0)
        return 0;

    parser->trace->manifest.frozen_at.tsc = head.tsc;
    return ARRAY_PUSH(&parser->file->chunks, chunk);
}

static int read_record(Parser *parser, const PerfRecord *record, Cursor *stream) {
    Cursor body = cursor_over(record->body);
    uint64_t number;

    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
    case PERF_RECORD_AUX:
    case PERF_RECORD_ITRACE_START:
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        return ARRAY_PUSH(&parser->file->sideband, (Sideband){*record});
    case PERF_RECORD_LOST:
        parser->n_lost += perf_record_lost(record, &number) < 0 ? 0 : number;
        return 0;
    case RECORD_ATTR:
        return read_attr_record(parser, record->body);
    case RECORD_TRACING_DATA:
        take_payload(parser, stream, cursor_u32(&body));
        return 0;
    case RECORD_BUILD_ID:
        return perf_read_build_id(parser->file, record);
    case RECORD_AUXTRACE_INFO:
        if (parser->events.info.kind != AUXTRACE_INTEL_PT)
            bytes_read_versioned(record->body, &parser->events.info, sizeof(parser->events.info));
        return 0;
    case RECORD_AUXTRACE:
        return read_auxtrace(parser, &body, stream);
    case RECORD_FEATURE:
        number = cursor_u64(&body);
        return perf_read_feature(parser->file, &parser->trace->manifest.host, number,
                                 rest_of(&body));
    case RECORD_COMPRESSED:
    case RECORD_COMPRESSED2:
        return -EOPNOTSUPP;
    default:
        return 0;
    }
}

static bool next_record(Cursor *stream, PerfRecord *ret) {
    Cursor ahead = *stream;

    if (perf_record_next(&ahead, ret) <= 0 || ret->type == 0 || ret->type >= RECORD_TYPE_LIMIT)
        return false;
    *stream = ahead;
    return true;
}

static bool looks_sound(Cursor stream) {
    PerfRecord record;

    for (int i = 0; i < RECORDS_TO_TRUST; i++) {
        if (!next_record(&stream, &record) || record.whole.size % sizeof(uint64_t) != 0)
            return false;
        if (record.type == RECORD_AUXTRACE)
            return record.misc == 0;
    }
    return true;
}

static void skip_damage(Parser *parser, Cursor *stream) {
    do
        cursor_skip(stream, 1);
    while (stream->left > 0 && !looks_sound(*stream));

    parser->n_damaged += stream->left > 0;
    parser->cut |= stream->left == 0;
}

static int read_records(Parser *parser, Bytes bytes) {
    PerfRecord record;
    int r = 0;

    for (Cursor stream = cursor_over(bytes); r >= 0 && stream.left > 0;)
        if (next_record(&stream, &record))
            r = read_record(parser, &record, &stream);
        else
            skip_damage(parser, &stream);
    return r;
}

static int read_attr_table(Parser *parser, const FileHeader *header) {
    Cursor table = cursor_over(section_bytes(parser, header->attrs));
    PerfSection ids;

    while (header->attr_entry_size > sizeof(ids) && table.left >= header->attr_entry_size) {
        Bytes attr = cursor_bytes(&table, header->attr_entry_size - sizeof(ids));

        cursor_read(&table, &ids, sizeof(ids));
        if (perf_events_add(&parser->events, attr, section_bytes(parser, ids)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int read_feature_table(Parser *parser, const FileHeader *header) {
    PerfSection place = {header->data.offset + header->data.size,
                         (uint64_t)__builtin_popcountll(header->features) * sizeof(PerfSection)};
    Cursor table = cursor_over(section_bytes(parser, place));

    for (uint64_t left = header->features; left != 0; left &= left - 1) {
        cursor_read(&table, &place, sizeof(place));
        if (perf_read_feature(parser->file, &parser->trace->manifest.host,
                              (uint64_t)__builtin_ctzll(left), section_bytes(parser, place)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int read_container(Parser *parser) {
    Cursor cursor = cursor_over(parser->input);
    FileHeader header;

    bytes_read_versioned(parser->input, &header, sizeof(header));
    if (header.size == PIPE_HEADER_BYTES) {
        take_payload(parser, &cursor, PIPE_HEADER_BYTES);
        return read_records(parser, rest_of(&cursor));
    }

    parser->cut = parser->input.size < sizeof(header);
    if (header.data.size == 0) {
        header.data.size = parser->input.size - MIN(header.data.offset, parser->input.size);
        header.features = 0;
        parser->file->incomplete = true;
        if (strings_add(&parser->trace->warnings,
                        "perf did not finish this file, so its end, the CPU model and the "
                        "build-ids are missing") < 0)
            return -ENOMEM;
    }
    if (read_attr_table(parser, &header) < 0 || read_feature_table(parser, &header) < 0)
        return -ENOMEM;
    return read_records(parser, section_bytes(parser, header.data));
}

static int describe_pt(Parser *parser, Error *error) {
    bool described = parser->events.info.kind == AUXTRACE_INTEL_PT;
    const struct perf_event_attr *attr = perf_events_find_pt(&parser->events);

    if (attr && parser->file->chunks.count > 0)
        return perf_events_apply(&parser->events, attr, parser->file, &parser->trace->manifest) < 0
                   ? error_oom(error)
                   : 0;

    if (parser->file->chunks.count > 0 && (described || parser->events.info.kind == 0))
        return error_set(error, -EBADMSG, "perf.data is damaged where it describes its trace");
    if (parser->cut || parser->events.attrs.count == 0 || parser->file->sideband.count == 0)
        return error_set(error, -EBADMSG, "perf.data is cut short or damaged before any Intel PT");
    if (described)
        return error_set(error, -ENODATA, "perf.data was set up for Intel PT, but holds none%s",
                         parser->events.info.snapshots ? ": no snapshot was taken" : "");
    return error_set(error, -EMEDIUMTYPE,
                     "perf.data holds no Intel PT; record with `perf record -e intel_pt//u`");
}

static int warn_of_damage(const Parser *parser) {
    Strings *warnings = &parser->trace->warnings;
    int r = 0;

    if (parser->cut)
        r = strings_add(warnings, "the file is cut short; this is what it still holds");
    if (r >= 0 && parser->n_damaged > 0)
        r = strings_add(warnings, "the file is damaged; records were skipped in %zu place%s",
                        parser->n_damaged, parser->n_damaged == 1 ? "" : "s");
    if (r >= 0 && parser->n_lost > 0)
        r = strings_add(warnings,
                        "perf lost %" PRIu64 " records, so code and threads may be "
                        "mistaken; give it a larger -m",
                        parser->n_lost);
    return r;
}

static int compare_sideband(const void *left, const void *right) {
    const Sideband *a = left, *b = right;

    return COMPARE(a->origin.time, b->origin.time)
               ?: COMPARE(a->record.whole.data, b->record.whole.data);
}

static int compare_chunks(const void *left, const void *right) {
    const AuxChunk *a = left, *b = right;

    return COMPARE(a->buffer, b->buffer) ?: COMPARE(a->bytes.data, b->bytes.data);
}

static int compare_losses(const void *left, const void *right) {
    const AuxLoss *a = left, *b = right;

    return COMPARE(a->buffer, b->buffer) ?: COMPARE(a->offset, b->offset);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const NamedBuildId *)a)->path, ((const NamedBuildId *)b)->path);
}

int perf_file_parse(PerfFile *file, Bytes input, Trace *trace, Error *error) {
    _cleanup_(parser_clear)
        Parser parser = {file, trace, input, .events.max_ids = input.size / sizeof(uint64_t)};

    int r = read_container(&parser);
    if (r == -EOPNOTSUPP)
        return error_set(error, r, "perf.data is compressed; record without -z");

    r = r < 0 ? error_oom(error) : describe_pt(&parser, error);
    if (r < 0)
        return r;
    if (warn_of_damage(&parser) < 0)
        return error_oom(error);

    file->incomplete |= parser.cut || parser.n_damaged > 0;
    ARRAY_SORT(&file->sideband, compare_sideband);
    ARRAY_SORT(&file->chunks, compare_chunks);
    ARRAY_SORT(&file->losses, compare_losses);
    ARRAY_SORT(&file->build_ids, compare_paths);
    return 0;
}

void perf_file_clear(PerfFile *file) {
    array_clear(&file->sideband);
    array_clear(&file->chunks);
    array_clear(&file->losses);
    array_clear(&file->build_ids);
}

Bytes perf_file_build_id(const PerfFile *file, const char *path) {
    const NamedBuildId *found =
        ARRAY_SEARCH(&file->build_ids, &(NamedBuildId){path}, compare_paths);

    return found ? found->build_id : (Bytes){0};
}
