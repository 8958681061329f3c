#include "client/decode/pt/pt-piece.h"
#include "client/source/foreign-images.h"
#include "client/source/magic-trace-setup.h"
#include "client/source/mapped-file.h"
#include "client/source/off-cpu.h"
#include "client/source/readers.h"
#include "common/text.h"
#include "proto/perf-record.h"

/* Its other two files have the names of a recording's, and their formats. */
#define SETUP_FILE "setup.sexp"

enum {
    PT_CONFIG = 0x80402, /* Always: cyc, with cyc_thresh 1, and tsc. */
    BUS_TICK_NS = 10,
    NOMINAL_SHIFT = 31,
};

typedef struct Reader {
    Trace *trace;
    MagicSetup setup;
    ForeignImages images;
    Regions regions;
    Bytes sideband;  /* As far as it is sound. */
    PerfOrigin last; /* Of the last record in it. */
    const char *name;
    bool lost_records;
} Reader;

static void reader_clear(Reader *reader) {
    magic_setup_clear(&reader->setup);
    foreign_images_clear(&reader->images);
    array_clear(&reader->regions);
}

static bool has_file(int dir_fd, const char *name) {
    return faccessat(dir_fd, name, F_OK, 0) == 0;
}

bool magic_trace_recognize(int fd) {
    return has_file(fd, SETUP_FILE) || (has_file(fd, PT_FILE) && has_file(fd, SIDEBAND_FILE));
}

/* Without the kernel's conversion, the sideband's times cannot be set against the packets'. */
static bool shares_clock(const Reader *reader) {
    return reader->setup.time_mult > 0;
}

static int add_mapping(Reader *reader, const PerfMmap *mapping, uint64_t since_ns) {
    Region region = {
        .start = mapping->start,
        .end = mapping->start + mapping->size,
        .offset = mapping->offset,
        .since_ns = shares_clock(reader) ? since_ns : 0,
        .path = *mapping->path ? mapping->path : "//anon",
    };

    int r = foreign_images_resolve(&reader->images, &region, mapping->build_id);
    return r < 0 ? r : ARRAY_PUSH(&reader->regions, region);
}

static int read_setup(Reader *reader, Bytes text) {
    if (magic_setup_parse(text, &reader->setup) < 0)
        return -ENOMEM;
    if (reader->setup.damaged &&
        strings_add(&reader->trace->warnings,
                    SETUP_FILE " is incomplete or damaged; mappings read from it: %zu",
                    reader->setup.mappings.count) < 0)
        return -ENOMEM;

    ARRAY_FOREACH(first, &reader->setup.mappings) {
        PerfMmap mapping = {.start = first->vaddr,
                            .size = first->length,
                            .offset = first->offset,
                            .path = first->filename};

        if (add_mapping(reader, &mapping, 0) < 0)
            return -ENOMEM;
        if (!reader->name && *first->filename == '/')
            reader->name = path_basename(first->filename);
    }
    return 0;
}

static int take_record(Reader *reader, const PerfRecord *record) {
    PerfOrigin origin;
    PerfMmap mapping;
    PerfComm comm;

    if (perf_record_origin(record, &origin) < 0)
        return -EBADMSG;

    reader->last = origin;
    reader->lost_records |= record->type == PERF_RECORD_LOST;
    if (record->type == PERF_RECORD_COMM && perf_record_comm(record, &comm) >= 0)
        reader->name = comm.name;
    if (record->type != PERF_RECORD_MMAP && record->type != PERF_RECORD_MMAP2)
        return 0;
    if (perf_record_mmap(record, &mapping) < 0)
        return -EBADMSG;
    return mapping.executable ? add_mapping(reader, &mapping, origin.time) : 0;
}

static int read_sideband(Reader *reader, Bytes file) {
    Strings *warnings = &reader->trace->warnings;
    Cursor cursor = cursor_over(file);
    PerfRecord record;
    int r;

    while ((r = perf_record_next(&cursor, &record)) > 0 && (r = take_record(reader, &record)) >= 0)
        reader->sideband = (Bytes){file.data, file.size - cursor.left};

    if (r == -EBADMSG)
        r = strings_add(warnings,
                        SIDEBAND_FILE " is cut short or damaged after %zu bytes, so later "
                                      "mappings and context switches are unknown",
                        reader->sideband.size);
    if (r >= 0 && reader->lost_records)
        r = strings_add(warnings, "the kernel dropped records from " SIDEBAND_FILE
                                  ", so mappings and context switches may be missing");
    return r;
}

static int set_clock(const Reader *reader, Manifest *manifest) {
    const MagicSetup *setup = &reader->setup;

    if (shares_clock(reader)) {
        unsigned __int128 elapsed_ns = reader->last.time - setup->time_zero;

        manifest->tsc = (TscConversion){setup->time_zero, setup->time_mult, setup->time_shift};
        if (reader->last.time > 0) /* Packets lack the TSC's top bits. */
            manifest->frozen_at.tsc = (elapsed_ns << setup->time_shift) / setup->time_mult;
        return 0;
    }
    if (setup->max_nonturbo_ratio == 0)
        return strings_add(&manifest->notes,
                           SETUP_FILE " gives no clock, so times only count events");

    manifest->tsc = (TscConversion){
        .mult = ((uint64_t)BUS_TICK_NS << NOMINAL_SHIFT) / setup->max_nonturbo_ratio,
        .shift = NOMINAL_SHIFT,
    };
    return strings_add(&manifest->notes,
                       SETUP_FILE " gives no clock, so times assume the CPU's nominal %u MHz, and "
                                  "time off the CPU is not shown",
                       (unsigned)setup->max_nonturbo_ratio * 1000 / BUS_TICK_NS);
}

/* What setup.sexp calls the pid is the one thread that was traced. */
static int describe(const Reader *reader, Manifest *manifest) {
    pid_t tid = (pid_t)reader->setup.pid ?: reader->last.tid;
    const char *name = reader->name ?: "unknown";
    ManifestThread thread = {tid, .end_ns = shares_clock(reader) ? reader->last.time : 0};

    manifest->process.pid = reader->last.tid == tid ? reader->last.pid : tid;
    manifest->pt = (PtSettings){
        .config = PT_CONFIG,
        .tsc = true,
        .cyc = true,
        .return_compression = true,
        .max_nonturbo_ratio = (uint32_t)reader->setup.max_nonturbo_ratio,
    };
    if (text_assign(&manifest->process.name, name) < 0 ||
        ARRAY_PUSH(&manifest->threads, thread) < 0 ||
        text_assign(&manifest->threads.items[0].name, name) < 0)
        return -ENOMEM;
    return set_clock(reader, manifest);
}

static int add_thread(Reader *reader, Bytes pt) {
    Trace *trace = reader->trace;
    AddressSpace *space = trace_add_space(trace, &reader->regions);

    if (!space || trace_add_threads(trace, space) < 0 ||
        thread_add_stream(trace->threads.items, PT_FILE, pt) < 0)
        return -ENOMEM;
    return shares_clock(reader) ? off_cpu_read(trace, reader->sideband) : 0;
}

int magic_trace_read(Trace *trace, int dir_fd, Error *error) {
    _cleanup_(reader_clear) Reader reader = {trace, .images.trace = trace};
    Bytes pt, setup, sideband;

    int r = mapped_file_open(trace, dir_fd, PT_FILE, &pt, error);
    if (r < 0)
        return r;
    if (pt_find_psb(pt, 0) == pt.size)
        return error_set(error, -EBADMSG, PT_FILE " %s",
                         pt.size == 0 ? "is empty: magic-trace took no snapshot"
                                      : "is not Intel PT: it has no PSB packet to start from");

    r = mapped_file_try(trace, dir_fd, SETUP_FILE, "the first mappings are unknown", &setup, error);
    if (r >= 0)
        r = mapped_file_try(trace, dir_fd, SIDEBAND_FILE,
                            "later mappings and context switches are unknown", &sideband, error);
    if (r < 0)
        return r;

    if (read_setup(&reader, setup) < 0 || read_sideband(&reader, sideband) < 0 ||
        describe(&reader, &trace->manifest) < 0 || add_thread(&reader, pt) < 0)
        return error_oom(error);
    return 0;
}
