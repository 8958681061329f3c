#include "tests/rigs/ptgen/perf-data.h"

#include <linux/perf_event.h>
#include <sys/mman.h>

enum {
    PMU_TYPE = 8, /* any, as long as the attribute and the AUXTRACE_INFO agree */
    EVENT_ID = 1,
    RECORD_AUXTRACE_INFO = 70,
    RECORD_AUXTRACE = 71,
    AUXTRACE_INTEL_PT = 1,
    FEATURE_AUXTRACE = 18,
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
    uint64_t time, id;
} Trailer;

typedef struct AuxtraceRecord {
    struct perf_event_header header;
    uint64_t size, offset, reference;
    uint32_t index, tid, cpu, reserved;
} AuxtraceRecord;

#define PUT(file, value) fwrite(&(value), sizeof(value), 1, (file))

static size_t padded(size_t size) {
    return (size + 7) / 8 * 8;
}

static void put_padded(FILE *file, const void *data, size_t size) {
    static const uint8_t zeros[8];

    fwrite(data, 1, size, file);
    fwrite(zeros, 1, padded(size) - size, file);
}

static void put_named_record(FILE *file, uint32_t type, Bytes body, const char *name,
                             Trailer trailer) {
    struct perf_event_header header = {type, PERF_RECORD_MISC_USER};

    header.size = sizeof(header) + body.size + padded(strlen(name) + 1) + sizeof(trailer);
    PUT(file, header);
    put_padded(file, body.data, body.size);
    put_padded(file, name, strlen(name) + 1);
    PUT(file, trailer);
}

static void put_auxtrace_info(const Run *run, FILE *file) {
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
        .has_time_zero = run->settings.timing != TIMING_NONE,
        .tsc_bit = CONFIG_TSC,
        .noretcomp_bit = CONFIG_NORETCOMP,
        .is_snapshot = true,
        .mtc_bit = CONFIG_MTC,
        .mtc_period_bits = 0xf << CONFIG_MTC_PERIOD_SHIFT,
        .numerator = CPU_CRYSTAL_NUMERATOR,
        .denominator = CPU_CRYSTAL_DENOMINATOR,
        .cyc_bit = CONFIG_CYC,
        .bus_ratio = CPU_BUS_RATIO,
    };

    PUT(file, info);
}

static void put_sideband(const Run *run, FILE *file) {
    ARRAY_FOREACH(thread, &run->threads) {
        uint32_t body[] = {run->pid, thread->tid};

        put_named_record(file, PERF_RECORD_COMM, (Bytes){(uint8_t *)body, sizeof(body)}, run->name,
                         (Trailer){run->pid, thread->tid, 0, EVENT_ID});
    }

    ARRAY_FOREACH(each, &run->mappings) {
        const ProcessNote *mapping = *each;
        struct {
            uint32_t pid, tid;
            uint64_t start, size, offset;
            uint8_t identity[24];
            uint32_t protection, flags;
        } body = {run->pid,        mapping->tid, mapping->start,        mapping->size,
                  mapping->offset, {0},          PROT_READ | PROT_EXEC, MAP_PRIVATE};

        put_named_record(file, PERF_RECORD_MMAP2, (Bytes){(uint8_t *)&body, sizeof(body)},
                         mapping->path,
                         (Trailer){run->pid, mapping->tid, run_ns(mapping->tsc), EVENT_ID});
    }
}

static void put_streams(const Run *run, FILE *file) {
    ARRAY_FOREACH(thread, &run->threads) {
        AuxtraceRecord record = {
            .header = {RECORD_AUXTRACE, 0, sizeof(record)},
            .size = padded(thread->stream.size),
            .reference = run->last_tsc,
            .index = thread - run->threads.items,
            .tid = thread->tid,
            .cpu = UINT32_MAX,
        };

        PUT(file, record);
        put_padded(file, thread->stream.data, thread->stream.size);
    }
}

/* The only feature: an index of the streams, which begin at `offset`. */
static void put_features(const Run *run, FILE *file, uint64_t offset) {
    uint64_t count = run->threads.count;
    Section index = {ftell(file) + sizeof(index), sizeof(count) + count * sizeof(Section)};

    PUT(file, index);
    PUT(file, count);
    ARRAY_FOREACH(thread, &run->threads) {
        Section entry = {offset, sizeof(AuxtraceRecord)};

        PUT(file, entry);
        offset += entry.size + padded(thread->stream.size);
    }
}

void perf_data_write(const Run *run, FILE *file) {
    Preamble preamble = {
        .header.magic = "PERFILE2",
        .header.size = sizeof(Header),
        .header.attribute_size = sizeof(Attribute),
        .header.attributes = {offsetof(Preamble, attribute), sizeof(Attribute)},
        .header.data.offset = sizeof(Preamble),
        .header.features = {1 << FEATURE_AUXTRACE},
        .id = EVENT_ID,
        .attribute.ids = {offsetof(Preamble, id), sizeof(preamble.id)},
        .attribute.attr =
            {
                .type = PMU_TYPE,
                .size = sizeof(preamble.attribute.attr),
                .config = run_config(run),
                .sample_period = 1,
                .sample_type =
                    PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_IDENTIFIER,
                .exclude_kernel = true,
                .sample_id_all = true,
            },
    };

    PUT(file, preamble);
    put_auxtrace_info(run, file);
    put_sideband(run, file);

    uint64_t streams = ftell(file);
    put_streams(run, file);
    preamble.header.data.size = ftell(file) - sizeof(preamble);
    put_features(run, file, streams);

    fseek(file, 0, SEEK_SET);
    PUT(file, preamble);
}
