/* The layouts are those of the kernel's tools/perf/Documentation/perf.data-file-format.txt. */
#include "client/source/perf-file.h"

#include <inttypes.h>

#include "common/text.h"

enum {
    RECORD_ATTR = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_AUXTRACE_INFO = 70,
    RECORD_AUXTRACE = 71,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
    RECORD_TYPE_LIMIT = 128, /* Leaves room for types to come. */
};

enum { FEATURE_BUILD_ID = 2, FEATURE_HOSTNAME, FEATURE_OSRELEASE, FEATURE_CPUID = 9 };

enum {
    PIPE_HEADER_BYTES = 16,
    AUXTRACE_INTEL_PT = 1,
    BUILD_ID_BYTES = 20,
    BUILD_ID_HAS_SIZE = 1 << 15,
    RECORDS_TO_TRUST = 3, /* So many in a row end a damaged stretch. */
};

typedef struct Section {
    uint64_t offset, size;
} Section;

typedef struct FileHeader {
    uint64_t magic, size, attr_entry_size;
    Section attrs, data, event_types;
    uint64_t features; /* The first 64 bits of 256. */
} FileHeader;

/* Older versions of perf end it sooner. */
typedef struct PtInfo {
    uint32_t kind, reserved;
    uint64_t pmu_type, time_shift, time_mult, time_zero, has_time_zero;
    uint64_t tsc_bit, noretcomp_bit, switch_source, snapshots, per_cpu;
    uint64_t mtc_bit, mtc_period_bits, art_numerator, art_denominator, cyc_bit, nonturbo_ratio;
} PtInfo;

typedef struct EventId {
    uint64_t id;
    uint64_t trailer; /* PERF_SAMPLE_* */
} EventId;

typedef struct Parser {
    PerfFile *file;
    Trace *trace;
    Bytes input;
    PtInfo info;
    ARRAY(struct perf_event_attr) attrs;
    ARRAY(EventId) ids;
    uint64_t n_lost;
    size_t n_damaged;
    bool cut;
} Parser;

static void parser_clear(Parser *parser) {
    array_clear(&parser->attrs);
    array_clear(&parser->ids);
}

/* Reads a structure that has grown over the years. */
static void read_versioned(Bytes bytes, void *ret, size_t size) {
    memset(ret, 0, size);
    if (bytes.size > 0)
        memcpy(ret, bytes.data, MIN(bytes.size, size));
}

static Bytes rest_of(Cursor *cursor) {
    return cursor_bytes(cursor, cursor->left);
}

/* As much of the section as the file holds. */
static Bytes section_bytes(Parser *parser, Section section) {
    uint64_t offset = MIN(section.offset, parser->input.size);
    uint64_t size = MIN(section.size, parser->input.size - offset);

    parser->cut |= size < section.size;
    return (Bytes){parser->input.data + offset, size};
}

static uint64_t trailer_of(const struct perf_event_attr *attr) {
    return attr->sample_id_all ? attr->sample_type : 0;
}

static int add_event(Parser *parser, Bytes attr_bytes, Bytes ids) {
    struct perf_event_attr attr;

    read_versioned(attr_bytes, &attr, sizeof(attr));

    /* Only a damaged table, whose lists overlap, has more ids than the file has room for. */
    for (Cursor cursor = cursor_over(ids);
         cursor.left >= sizeof(uint64_t) &&
         parser->ids.count < parser->input.size / sizeof(uint64_t);)
        if (ARRAY_PUSH(&parser->ids, (EventId){cursor_u64(&cursor), trailer_of(&attr)}) < 0)
            return -ENOMEM;
    return ARRAY_PUSH(&parser->attrs, attr);
}

static int read_attr_record(Parser *parser, Bytes body) {
    Cursor cursor = cursor_over(body);
    struct perf_event_attr head;

    read_versioned(body, &head, sizeof(head));
    Bytes attr = cursor_bytes(&cursor, head.size);
    return add_event(parser, attr, rest_of(&cursor));
}

static int read_build_id(Parser *parser, const PerfRecord *record) {
    Cursor cursor = cursor_over(record->body);

    cursor_skip(&cursor, sizeof(pid_t));
    Bytes id = cursor_bytes(&cursor, BUILD_ID_BYTES);
    size_t size = cursor_u32(&cursor) & UINT8_MAX;
    const char *path = cursor_string(&cursor);

    if (record->misc & BUILD_ID_HAS_SIZE)
        id.size = MIN(id.size, size);
    return cursor.failed ? 0 : ARRAY_PUSH(&parser->file->build_ids, (NamedBuildId){path, id});
}

/* "GenuineIntel,6,94,3" */
static int read_cpu(Cpu *cpu, const char *text) {
    uint32_t *numbers[] = {&cpu->family, &cpu->model, &cpu->stepping};
    char *at = strchrnul(text, ',');

    free(cpu->vendor);
    cpu->vendor = strndup(text, (size_t)(at - text));
    for (size_t i = 0; i < ELEMENTSOF(numbers) && *at == ','; i++)
        *numbers[i] = (uint32_t)strtoul(at + 1, &at, 10);
    return cpu->vendor ? 0 : -ENOMEM;
}

static const char *feature_text(Cursor *cursor) {
    cursor_skip(cursor, sizeof(uint32_t)); /* its length, with padding */
    return cursor_string(cursor);
}

static int read_feature(Parser *parser, uint64_t feature, Bytes bytes) {
    Host *host = &parser->trace->manifest.host;
    Cursor cursor = cursor_over(bytes);

    switch (feature) {
    case FEATURE_BUILD_ID:
        for (PerfRecord record; perf_record_next(&cursor, &record) > 0;)
            if (read_build_id(parser, &record) < 0)
                return -ENOMEM;
        return 0;
    case FEATURE_HOSTNAME:
        return text_assign(&host->name, feature_text(&cursor));
    case FEATURE_OSRELEASE:
        return text_assign(&host->kernel, feature_text(&cursor));
    case FEATURE_CPUID:
        return read_cpu(&host->cpu, feature_text(&cursor));
    default:
        return 0;
    }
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

    read_versioned(rest_of(body), &head, sizeof(head));
    AuxChunk chunk = {parser->info.per_cpu ? head.cpu : head.tid, head.tid, head.offset,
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
        return read_build_id(parser, record);
    case RECORD_AUXTRACE_INFO:
        if (parser->info.kind != AUXTRACE_INTEL_PT)
            read_versioned(record->body, &parser->info, sizeof(parser->info));
        return 0;
    case RECORD_AUXTRACE:
        return read_auxtrace(parser, &body, stream);
    case RECORD_FEATURE:
        number = cursor_u64(&body);
        return read_feature(parser, number, rest_of(&body));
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
    Section ids;

    while (header->attr_entry_size > sizeof(ids) && table.left >= header->attr_entry_size) {
        Bytes attr = cursor_bytes(&table, header->attr_entry_size - sizeof(ids));

        cursor_read(&table, &ids, sizeof(ids));
        if (add_event(parser, attr, section_bytes(parser, ids)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int read_feature_table(Parser *parser, const FileHeader *header) {
    Section place = {header->data.offset + header->data.size,
                     (uint64_t)__builtin_popcountll(header->features) * sizeof(Section)};
    Cursor table = cursor_over(section_bytes(parser, place));

    for (uint64_t left = header->features; left != 0; left &= left - 1) {
        cursor_read(&table, &place, sizeof(place));
        if (read_feature(parser, (uint64_t)__builtin_ctzll(left), section_bytes(parser, place)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int read_container(Parser *parser) {
    Cursor cursor = cursor_over(parser->input);
    FileHeader header;

    read_versioned(parser->input, &header, sizeof(header));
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

/* Events with unlike trailers end them with an id. perf's own records have the first event's. */
static uint64_t find_trailer(const Parser *parser, Bytes body) {
    uint64_t usual = trailer_of(&parser->attrs.items[0]), id;

    if (!(usual & PERF_SAMPLE_IDENTIFIER) || body.size < sizeof(id))
        return usual;

    memcpy(&id, body.data + body.size - sizeof(id), sizeof(id));
    size_t n = ARRAY_COUNT_UP_TO(&parser->ids, id, id);
    return n > 0 && parser->ids.items[n - 1].id == id ? parser->ids.items[n - 1].trailer : usual;
}

static void read_trailer(Sideband *sideband, uint64_t fields) {
    const uint64_t ids = PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID;
    const uint64_t all =
        PERF_SAMPLE_TID | PERF_SAMPLE_TIME | ids | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    Cursor cursor = cursor_over(sideband->record.body);

    cursor_skip(&cursor, cursor.left - __builtin_popcountll(fields & all) * sizeof(uint64_t));
    if (fields & PERF_SAMPLE_TID) {
        sideband->origin.pid = (pid_t)cursor_u32(&cursor);
        sideband->origin.tid = (pid_t)cursor_u32(&cursor);
    }
    if (fields & PERF_SAMPLE_TIME)
        sideband->origin.time = cursor_u64(&cursor);
    cursor_skip(&cursor, __builtin_popcountll(fields & ids) * sizeof(uint64_t));
    sideband->cpu = fields & PERF_SAMPLE_CPU ? (int32_t)cursor_u32(&cursor) : -1;
}

static int note_loss(PerfFile *file, const Sideband *aux) {
    Cursor cursor = cursor_over(aux->record.body);
    AuxLoss loss = {file->per_cpu ? aux->cpu : aux->origin.tid, cursor_u64(&cursor)};

    loss.offset += cursor_u64(&cursor);
    if (!(cursor_u64(&cursor) & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL)))
        return 0;
    return ARRAY_PUSH(&file->losses, loss);
}

static int compare_ids(const void *a, const void *b) {
    return COMPARE(((const EventId *)a)->id, ((const EventId *)b)->id);
}

static int read_trailers(Parser *parser) {
    PerfFile *file = parser->file;

    ARRAY_SORT(&parser->ids, compare_ids);
    ARRAY_FOREACH(sideband, &file->sideband) {
        read_trailer(sideband, find_trailer(parser, sideband->record.body));
        file->end_ns = MAX(file->end_ns, sideband->origin.time);
        if (sideband->record.type == PERF_RECORD_AUX && note_loss(file, sideband) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void describe_pt(Parser *parser, const struct perf_event_attr *attr) {
    Manifest *manifest = &parser->trace->manifest;
    const PtInfo *info = &parser->info;
    PerfFile *file = parser->file;
    uint64_t period_bits = info->mtc_period_bits;

    manifest->pt = (PtSettings){
        .config = attr->config,
        .tsc = attr->config & info->tsc_bit,
        .mtc = attr->config & info->mtc_bit,
        .cyc = attr->config & info->cyc_bit,
        .return_compression = !(attr->config & info->noretcomp_bit),
        .mtc_period =
            period_bits ? (attr->config & period_bits) >> __builtin_ctzll(period_bits) : 0,
        .max_nonturbo_ratio = (uint32_t)info->nonturbo_ratio,
        .tsc_art_numerator = (uint32_t)info->art_numerator,
        .tsc_art_denominator = (uint32_t)info->art_denominator,
    };
    if (info->has_time_zero)
        manifest->tsc = (TscConversion){info->time_zero, info->time_mult, info->time_shift};
    if (manifest->frozen_at.tsc != 0)
        file->end_ns = tsc_to_ns(&manifest->tsc, manifest->frozen_at.tsc);

    file->per_cpu = info->per_cpu;
    file->snapshots = info->snapshots;
    file->starts_at_exec = attr->enable_on_exec;
    file->timed =
        manifest->pt.tsc && manifest->tsc.mult != 0 && (trailer_of(attr) & PERF_SAMPLE_TIME);
}

static int find_pt(Parser *parser, Error *error) {
    bool described = parser->info.kind == AUXTRACE_INTEL_PT;

    if (described && parser->file->chunks.count > 0)
        ARRAY_FOREACH(attr, &parser->attrs)
            if (attr->type == parser->info.pmu_type) {
                describe_pt(parser, attr);
                return 0;
            }

    if (parser->file->chunks.count > 0 && (described || parser->info.kind == 0))
        return error_set(error, -EBADMSG, "perf.data is damaged where it describes its trace");
    if (parser->cut || parser->attrs.count == 0 || parser->file->sideband.count == 0)
        return error_set(error, -EBADMSG, "perf.data is cut short or damaged before any Intel PT");
    if (described)
        return error_set(error, -ENODATA, "perf.data was set up for Intel PT, but holds none%s",
                         parser->info.snapshots ? ": no snapshot was taken" : "");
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
    _cleanup_(parser_clear) Parser parser = {file, trace, input};

    int r = read_container(&parser);
    if (r == -EOPNOTSUPP)
        return error_set(error, r, "perf.data is compressed; record without -z");

    r = r < 0 ? error_oom(error) : find_pt(&parser, error);
    if (r < 0)
        return r;
    if (read_trailers(&parser) < 0 || warn_of_damage(&parser) < 0)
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
    const NamedBuildId *found = file->build_ids.count == 0
                                    ? NULL
                                    : bsearch(&(NamedBuildId){path}, file->build_ids.items,
                                              file->build_ids.count, sizeof(*found), compare_paths);

    return found ? found->build_id : (Bytes){0};
}
