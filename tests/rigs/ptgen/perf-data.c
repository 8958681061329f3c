#include "tests/rigs/ptgen/perf-data.h"

#include <linux/perf_event.h>
#include <sys/mman.h>

#include "common/io.h"
#include "tests/rigs/ptgen/cpus.h"

enum {
    PMU_TYPE = 8, /* any, as long as the attribute and the AUXTRACE_INFO agree */
    EVENT_ID = 1,
    RECORD_ATTR = 64,
    RECORD_BUILD_ID = 67,
    RECORD_AUXTRACE_INFO = 70,
    RECORD_AUXTRACE = 71,
    AUXTRACE_INTEL_PT = 1,
    SWITCHES_OF_TASKS = 2,
    FEATURE_BUILD_ID = 2,
    FEATURE_AUXTRACE = 18,
    BUILD_ID_BYTES = 20,
    CHUNKS_PER_SNAPSHOT = 3,
    FIRST_LOST_CHUNK = 4,
};

typedef struct Section {
    uint64_t offset, size;
} Section;

typedef struct Attribute {
    struct perf_event_attr attr;
    Section ids;
} Attribute;

typedef struct Header {
    char magic[8];
    uint64_t size, attribute_size;
    Section attributes, data, event_types;
    uint64_t features[4];
} Header;

typedef struct Preamble {
    Header header;
    uint64_t id;
    Attribute attribute;
} Preamble;

typedef struct Trailer {
    uint32_t pid, tid;
    uint64_t time, cpu, id;
} Trailer;

typedef struct AuxtraceRecord {
    struct perf_event_header header;
    uint64_t size, offset, reference;
    uint32_t index, tid, cpu, reserved;
} AuxtraceRecord;

typedef struct Writer {
    const Run *run;
    const PerfForm *form;
    FILE *file;
    Cpus cpus;
    ARRAY(Section) index; /* of the AUXTRACE records */
    int result;
} Writer;

#define PUT(file, value) fwrite(&(value), sizeof(value), 1, (file))
#define BYTES_OF(value) ((Bytes){(const uint8_t *)&(value), sizeof(value)})

static void writer_clear(Writer *writer) {
    cpus_clear(&writer->cpus);
    array_clear(&writer->index);
}

static size_t padded(size_t size) {
    return (size + 7) / 8 * 8;
}

static void put_padded(FILE *file, const void *data, size_t size) {
    static const uint8_t zeros[8];

    if (size > 0)
        fwrite(data, 1, size, file);
    fwrite(zeros, 1, padded(size) - size, file);
}

/* The name may be NULL. */
static void put_record(FILE *file, uint32_t type, uint16_t misc, Bytes body, const char *name,
                       Trailer trailer) {
    struct perf_event_header header = {type, PERF_RECORD_MISC_USER | misc};
    size_t name_size = name ? strlen(name) + 1 : 0;

    header.size = sizeof(header) + body.size + padded(name_size) + sizeof(trailer);
    PUT(file, header);
    put_padded(file, body.data, body.size);
    put_padded(file, name, name_size);
    PUT(file, trailer);
}

static Trailer trailer_of(const Writer *writer, pid_t tid, uint64_t tsc, uint32_t cpu) {
    return (Trailer){writer->form->family ? tid : writer->run->pid, tid, run_ns(tsc), cpu,
                     EVENT_ID};
}

static void put_auxtrace_info(const Writer *writer) {
    struct {
        struct perf_event_header header;
        uint64_t kind, pmu_type, time_shift, time_mult, time_zero, has_time_zero;
        uint64_t tsc_bit, noretcomp_bit, has_switches, is_snapshot, is_per_cpu;
        uint64_t mtc_bit, mtc_period_bits, numerator, denominator, cyc_bit, bus_ratio, filter_size;
    } info = {
        .header = {RECORD_AUXTRACE_INFO, 0, sizeof(info)},
        .kind = AUXTRACE_INTEL_PT,
        .pmu_type = PMU_TYPE,
        .time_shift = TIME_SHIFT,
        .time_mult = TIME_MULT,
        .has_time_zero = writer->run->settings.timing != TIMING_NONE,
        .tsc_bit = CONFIG_TSC,
        .noretcomp_bit = CONFIG_NORETCOMP,
        .has_switches = writer->form->per_cpu ? SWITCHES_OF_TASKS : 0,
        .is_snapshot = writer->form->snapshots || writer->form->chunk == 0,
        .is_per_cpu = writer->form->per_cpu,
        .mtc_bit = CONFIG_MTC,
        .mtc_period_bits = 0xf << CONFIG_MTC_PERIOD_SHIFT,
        .numerator = CPU_CRYSTAL_NUMERATOR,
        .denominator = CPU_CRYSTAL_DENOMINATOR,
        .cyc_bit = CONFIG_CYC,
        .bus_ratio = CPU_BUS_RATIO,
    };

    PUT(writer->file, info);
}

static void put_comm(const Writer *writer, uint16_t misc, const char *name, Trailer trailer) {
    uint32_t body[] = {trailer.pid, trailer.tid};

    put_record(writer->file, PERF_RECORD_COMM, misc, BYTES_OF(body), name, trailer);
}

static void put_mapping(const Writer *writer, const ProcessNote *mapping, Trailer trailer) {
    struct {
        uint32_t pid, tid;
        uint64_t start, size, offset;
        uint8_t identity[24];
        uint32_t protection, flags;
    } body = {trailer.pid,     trailer.tid, mapping->start,        mapping->size,
              mapping->offset, {0},         PROT_READ | PROT_EXEC, MAP_PRIVATE};

    put_record(writer->file, PERF_RECORD_MMAP2, 0, BYTES_OF(body), mapping->path, trailer);
}

/* It forks from the first thread, and halfway through its stays it execs the same program. */
static void put_child(const Writer *writer, const RunThread *thread) {
    Trailer birth = trailer_of(writer, writer->run->threads.items[0].tid, thread->first_tsc, 0);
    struct {
        uint32_t pid, parent_pid, tid, parent_tid;
        uint64_t time;
    } fork = {thread->tid, birth.pid, thread->tid, birth.tid, birth.time};
    size_t n_stays = 0, seen = 0;

    put_record(writer->file, PERF_RECORD_FORK, 0, BYTES_OF(fork), NULL, birth);
    ARRAY_FOREACH(stay, &writer->cpus.stays)
        n_stays += stay->thread == thread;
    ARRAY_FOREACH(stay, &writer->cpus.stays)
        if (stay->thread == thread && seen++ == n_stays / 2) {
            Trailer exec = trailer_of(writer, thread->tid, stay->in_tsc + 4, stay->cpu);

            put_comm(writer, PERF_RECORD_MISC_COMM_EXEC, "successor", exec);
            ARRAY_FOREACH(mapping, &writer->run->mappings)
                put_mapping(writer, *mapping, exec);
        }
}

static void put_switches(const Writer *writer, const Stay *stay) {
    pid_t tid = stay->thread->tid;

    put_record(writer->file, PERF_RECORD_SWITCH, 0, (Bytes){0}, NULL,
               trailer_of(writer, tid, stay->in_tsc, stay->cpu));
    put_record(writer->file, PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, (Bytes){0}, NULL,
               trailer_of(writer, tid, stay->out_tsc, stay->cpu));
}

static void put_sideband(const Writer *writer) {
    const Run *run = writer->run;

    ARRAY_FOREACH(thread, &run->threads)
        if (writer->form->family && thread != run->threads.items)
            put_child(writer, thread);
        else
            put_comm(writer, 0, run->name, trailer_of(writer, thread->tid, 0, 0));

    ARRAY_FOREACH(mapping, &run->mappings)
        put_mapping(writer, *mapping, trailer_of(writer, (*mapping)->tid, (*mapping)->tsc, 0));
    for (size_t i = 0; writer->form->per_cpu && i < writer->cpus.stays.count; i++)
        put_switches(writer, &writer->cpus.stays.items[i]);
}

static void put_chunk(Writer *writer, AuxtraceRecord record, Bytes bytes) {
    record.header = (struct perf_event_header){RECORD_AUXTRACE, 0, sizeof(record)};
    record.size = padded(bytes.size);
    record.reference = writer->run->last_tsc;
    if (ARRAY_PUSH(&writer->index, (Section){ftell(writer->file), sizeof(record)}) < 0)
        writer->result = -ENOMEM;

    PUT(writer->file, record);
    put_padded(writer->file, bytes.data, bytes.size);
}

/* A full buffer takes nothing, so the offsets go on as if nothing were missing. */
static void put_truncation(const Writer *writer, const AuxtraceRecord *record) {
    uint64_t body[] = {0, record->offset, PERF_AUX_FLAG_TRUNCATED};

    put_record(writer->file, PERF_RECORD_AUX, 0, BYTES_OF(body), NULL,
               trailer_of(writer, (pid_t)record->tid, 0, record->cpu));
}

static size_t chunk_boundary(const PerfForm *form, Bytes stream, size_t n) {
    size_t offset = MIN(n * (form->chunk ?: stream.size), stream.size);

    return form->torn || offset == 0 || offset == stream.size ? offset
                                                              : packet_boundary(stream, offset);
}

static void put_stream(Writer *writer, AuxtraceRecord record, Bytes stream) {
    const PerfForm *form = writer->form;
    size_t step = form->chunk ?: stream.size, reach = form->snapshots ? CHUNKS_PER_SNAPSHOT : 1;

    for (size_t n = 0; n * step < stream.size; n++) {
        size_t begin = chunk_boundary(form, stream, n + 1 - MIN(n + 1, reach));
        size_t end = chunk_boundary(form, stream, n + 1);

        if (form->lossy && n - FIRST_LOST_CHUNK < reach) {
            if (!form->snapshots)
                put_truncation(writer, &record);
            continue;
        }
        put_chunk(writer, record, (Bytes){stream.data + begin, end - begin});
        record.offset += end - begin;
    }
}

static void put_data(Writer *writer) {
    const Run *run = writer->run;

    put_auxtrace_info(writer);
    put_sideband(writer);
    for (uint32_t i = 0; writer->form->per_cpu && i < writer->cpus.streams.count; i++)
        put_stream(writer, (AuxtraceRecord){.index = i, .tid = run->pid, .cpu = i},
                   buffer_bytes(&writer->cpus.streams.items[i].bytes));
    for (uint32_t i = 0; !writer->form->per_cpu && i < run->threads.count; i++)
        put_stream(
            writer,
            (AuxtraceRecord){.index = i, .tid = run->threads.items[i].tid, .cpu = UINT32_MAX},
            run->threads.items[i].stream);
}

static void put_build_id(FILE *file, const char *path) {
    static const char note[] = "\4\0\0\0\x14\0\0\0\3\0\0\0GNU";
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    _cleanup_(unmap_file) Bytes elf = {0};
    struct {
        struct perf_event_header header;
        int32_t pid;
        uint8_t id[BUILD_ID_BYTES + 4];
    } record = {{RECORD_BUILD_ID, PERF_RECORD_MISC_USER, sizeof(record) + padded(strlen(path) + 1)},
                -1};

    if (fd < 0 || map_file(fd, &elf) < 0 || elf.size < BUILD_ID_BYTES)
        return;

    const uint8_t *found = memmem(elf.data, elf.size - BUILD_ID_BYTES, note, sizeof(note));
    if (!found)
        return;

    memcpy(record.id, found + sizeof(note), BUILD_ID_BYTES);
    PUT(file, record);
    fwrite(path, 1, strlen(path), file);
    for (size_t i = strlen(path); i < padded(strlen(path) + 1); i++)
        fputc('\0', file);
}

static void put_build_ids(const Writer *writer) {
    ARRAY_FOREACH(mapping, &writer->run->mappings)
        put_build_id(writer->file, (*mapping)->path);
}

/* The build-ids, and an index of the streams. */
static void put_features(const Writer *writer) {
    FILE *file = writer->file;
    long table_offset = ftell(file);
    uint64_t count = writer->index.count;
    Section table[2] = {{table_offset + sizeof(table)}};

    PUT(file, table);
    put_build_ids(writer);
    table[0].size = ftell(file) - table[0].offset;
    table[1] = (Section){ftell(file), sizeof(count) + count * sizeof(Section)};
    PUT(file, count);
    ARRAY_FOREACH(entry, &writer->index)
        PUT(file, *entry);

    fseek(file, table_offset, SEEK_SET);
    PUT(file, table);
}

static struct perf_event_attr describe_event(const Writer *writer) {
    return (struct perf_event_attr){
        .type = PMU_TYPE,
        .size = sizeof(struct perf_event_attr),
        .config = run_config(writer->run),
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_IDENTIFIER,
        .exclude_kernel = true,
        .sample_id_all = true,
        .context_switch = writer->form->per_cpu,
    };
}

static void write_file_form(Writer *writer) {
    FILE *file = writer->file;
    Preamble preamble = {
        .header.magic = "PERFILE2",
        .header.size = sizeof(Header),
        .header.attribute_size = sizeof(Attribute),
        .header.attributes = {offsetof(Preamble, attribute), sizeof(Attribute)},
        .header.data.offset = sizeof(Preamble),
        .header.features = {1 << FEATURE_BUILD_ID | 1 << FEATURE_AUXTRACE},
        .id = EVENT_ID,
        .attribute = {describe_event(writer), {offsetof(Preamble, id), sizeof(preamble.id)}},
    };

    PUT(file, preamble);
    put_data(writer);
    preamble.header.data.size = ftell(file) - sizeof(preamble);
    put_features(writer);

    fseek(file, 0, SEEK_SET);
    PUT(file, preamble);
}

static void write_pipe_form(Writer *writer) {
    struct {
        char magic[8];
        uint64_t size;
    } header = {"PERFILE2", sizeof(header)};
    struct {
        struct perf_event_header header;
        struct perf_event_attr attr;
        uint64_t id;
    } event = {{RECORD_ATTR, 0, sizeof(event)}, describe_event(writer), EVENT_ID};

    PUT(writer->file, header);
    PUT(writer->file, event);
    put_build_ids(writer);
    put_data(writer);
}

int perf_data_write(const Run *run, const PerfForm *form, FILE *file) {
    _cleanup_(writer_clear) Writer writer = {run, form, file};

    int r = form->per_cpu || form->family ? cpus_schedule(&writer.cpus, run) : 0;
    if (r < 0)
        return r;

    if (form->pipe)
        write_pipe_form(&writer);
    else
        write_file_form(&writer);
    return writer.result;
}
