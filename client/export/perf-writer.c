#include "client/export/perf-writer.h"

#include <limits.h>
#include <sys/mman.h>

#include "common/symbols/build-id.h"
#include "common/symbols/elf-symbols.h"

enum {
    PMU_TYPE = 8, /* Any, as long as the attribute and the AUXTRACE_INFO agree. */
    EVENT_ID = 1,
};

typedef struct Attribute {
    struct perf_event_attr attr;
    PerfSection ids;
} Attribute;

typedef struct Preamble {
    char magic[8];
    uint64_t header_size, attribute_size;
    PerfSection attributes, data, event_types;
    uint64_t features[4];
    uint64_t id; /* The header ends before this. */
    Attribute attribute;
} Preamble;

static void fail_with(PerfWriter *writer, int r) {
    writer->result = writer->result ?: r;
}

static size_t padded(size_t size) {
    return (size + 7) / 8 * 8;
}

/* Padded with zeros to a multiple of 8. */
static void put(PerfWriter *writer, Bytes bytes) {
    static const uint8_t zeros[8];
    size_t padding = padded(bytes.size) - bytes.size;

    if (writer->result == 0 && bytes.size > 0 &&
        (fwrite(bytes.data, 1, bytes.size, writer->file) < bytes.size ||
         fwrite(zeros, 1, padding, writer->file) < padding))
        fail_with(writer, negative_errno());
}

static void put_header(PerfWriter *writer, uint32_t type, uint16_t misc, size_t body_size) {
    struct perf_event_header header = {type, misc, (uint16_t)(sizeof(header) + body_size)};

    put(writer, BYTES_OF(header));
}

void perf_writer_begin(PerfWriter *writer, FILE *file, bool pipe, uint64_t config, bool switches) {
    Preamble blank = {.magic = PERF_MAGIC, offsetof(Preamble, attribute_size), .id = EVENT_ID};

    *writer = (PerfWriter){file, pipe};
    writer->attr = (struct perf_event_attr){
        .type = PMU_TYPE,
        .size = sizeof(struct perf_event_attr),
        .config = config,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_IDENTIFIER,
        .exclude_kernel = true,
        .sample_id_all = true,
        .context_switch = switches,
    };
    put(writer, (Bytes){(const uint8_t *)&blank, pipe ? blank.header_size : sizeof(blank)});
    if (pipe) {
        put_header(writer, RECORD_ATTR, 0, sizeof(writer->attr) + sizeof(blank.id));
        put(writer, BYTES_OF(writer->attr));
        put(writer, BYTES_OF(blank.id));
    }
}

void perf_write_build_id(PerfWriter *writer, const char *path, Bytes elf) {
    struct {
        struct perf_event_header header;
        int32_t pid;
        uint8_t id[BUILD_ID_BYTES], id_size, reserved[3];
        char path[PATH_MAX + 8];
    } record = {{RECORD_BUILD_ID, PERF_RECORD_MISC_USER | BUILD_ID_HAS_SIZE}, -1};

    elf_version(EV_CURRENT);
    bool native = elf.size > EI_DATA && elf.data[EI_DATA] == ELFDATA2LSB;
    _cleanup_(elf_endp) Elf *parsed = native ? elf_memory((char *)elf.data, elf.size) : NULL;
    Bytes id = build_id_read(parsed);
    if (id.size == 0 || id.size > BUILD_ID_BYTES)
        return;

    memcpy(record.id, id.data, record.id_size = (uint8_t)id.size);
    snprintf(record.path, PATH_MAX, "%s", path);
    record.header.size =
        (uint16_t)padded(offsetof(__typeof__(record), path) + strlen(record.path) + 1);
    if (writer->pipe)
        put(writer, (Bytes){(const uint8_t *)&record, record.header.size});
    else
        fail_with(writer, buffer_append(&writer->build_ids, &record, record.header.size));
}

void perf_write_pt_info(PerfWriter *writer, PtInfo info) {
    uint64_t filter_size = 0;

    info.kind = AUXTRACE_INTEL_PT;
    info.pmu_type = PMU_TYPE;

    /* The config has the layout of the IA32_RTIT_CTL register. */
    info.cyc_bit = 1 << 1;
    info.mtc_bit = 1 << 9;
    info.tsc_bit = 1 << 10;
    info.noretcomp_bit = 1 << 11;
    info.mtc_period_bits = 0xf << 14;

    put_header(writer, RECORD_AUXTRACE_INFO, 0, sizeof(info) + sizeof(filter_size));
    put(writer, BYTES_OF(info));
    put(writer, BYTES_OF(filter_size));
}

void perf_write_record(PerfWriter *writer, uint32_t type, uint16_t misc, Bytes body,
                       const char *name, PerfStamp stamp) {
    char text[PATH_MAX];
    size_t text_size = 0;
    uint64_t id = EVENT_ID;

    if (name) {
        snprintf(text, sizeof(text), "%s", name);
        text_size = strlen(text) + 1;
    }
    put_header(writer, type, PERF_RECORD_MISC_USER | misc,
               body.size + padded(text_size) + sizeof(stamp) + sizeof(id));
    put(writer, body);
    put(writer, (Bytes){(const uint8_t *)text, text_size});
    put(writer, BYTES_OF(stamp));
    put(writer, BYTES_OF(id));
}

void perf_write_comm(PerfWriter *writer, uint16_t misc, const char *name, PerfStamp stamp) {
    uint32_t body[] = {stamp.pid, stamp.tid};

    perf_write_record(writer, PERF_RECORD_COMM, misc, BYTES_OF(body), name, stamp);
}

void perf_write_mapping(PerfWriter *writer, uint64_t start, uint64_t size, uint64_t offset,
                        const char *path, PerfStamp stamp) {
    struct {
        uint32_t pid, tid;
        uint64_t start, size, offset;
        uint8_t identity[24];
        uint32_t protection, flags;
    } body = {stamp.pid, stamp.tid, start, size, offset, {0}, PROT_READ | PROT_EXEC, MAP_PRIVATE};

    perf_write_record(writer, PERF_RECORD_MMAP2, 0, BYTES_OF(body), path, stamp);
}

void perf_write_chunk(PerfWriter *writer, PerfChunk chunk, Bytes bytes) {
    struct {
        uint64_t size, offset, reference;
        uint32_t buffer, tid, cpu, reserved;
    } body = {padded(bytes.size), chunk.offset, chunk.reference,
              chunk.buffer,       chunk.tid,    chunk.cpu};

    if (!writer->pipe) {
        PerfSection place = {(uint64_t)ftell(writer->file),
                             sizeof(struct perf_event_header) + sizeof(body)};

        fail_with(writer, ARRAY_PUSH(&writer->index, place));
    }
    put_header(writer, RECORD_AUXTRACE, 0, sizeof(body));
    put(writer, BYTES_OF(body));
    put(writer, bytes);
}

/* The build-ids, and an index of the chunks, without which perf script refuses `-F addr`. */
static void put_features(PerfWriter *writer, uint64_t offset) {
    uint64_t count = writer->index.count;
    PerfSection table[2] = {{offset + sizeof(table), writer->build_ids.count}};

    table[1] =
        (PerfSection){table[0].offset + table[0].size, sizeof(count) + count * sizeof(PerfSection)};
    put(writer, BYTES_OF(table));
    put(writer, buffer_bytes(&writer->build_ids));
    put(writer, BYTES_OF(count));
    ARRAY_FOREACH(entry, &writer->index)
        put(writer, BYTES_OF(*entry));
}

static void finish_file_form(PerfWriter *writer) {
    uint64_t data_end = (uint64_t)ftell(writer->file);
    Preamble preamble = {
        .magic = PERF_MAGIC,
        .header_size = offsetof(Preamble, id),
        .attribute_size = sizeof(Attribute),
        .attributes = {offsetof(Preamble, attribute), sizeof(Attribute)},
        .data = {sizeof(Preamble), data_end - sizeof(Preamble)},
        .features = {1 << FEATURE_BUILD_ID | 1 << FEATURE_AUXTRACE},
        .id = EVENT_ID,
        .attribute = {writer->attr, {offsetof(Preamble, id), sizeof(preamble.id)}},
    };

    put_features(writer, data_end);
    if (fseek(writer->file, 0, SEEK_SET) < 0)
        fail_with(writer, negative_errno());
    put(writer, BYTES_OF(preamble));
}

int perf_writer_finish(PerfWriter *writer) {
    if (!writer->pipe)
        finish_file_form(writer);
    if (fflush(writer->file) != 0)
        fail_with(writer, negative_errno());

    array_clear(&writer->build_ids);
    array_clear(&writer->index);
    return writer->result;
}
