#include "tests/rigs/ptgen/perf-data.h"

#include "client/export/perf-writer.h"
#include "common/io.h"
#include "tests/rigs/ptgen/cpus.h"

enum { SWITCHES_OF_TASKS = 2, CHUNKS_PER_SNAPSHOT = 3, FIRST_LOST_CHUNK = 4 };

typedef struct Writer {
    const Run *run;
    const PerfForm *form;
    PerfWriter *out;
    Cpus cpus;
} Writer;

static void writer_clear(Writer *writer) {
    cpus_clear(&writer->cpus);
}

static PerfStamp stamp_of(const Writer *writer, pid_t tid, uint64_t tsc, uint32_t cpu) {
    return (PerfStamp){writer->form->family ? tid : writer->run->pid, tid, run_ns(tsc), cpu};
}

static PtInfo describe_pt(const Writer *writer) {
    return (PtInfo){
        .time_shift = TIME_SHIFT,
        .time_mult = TIME_MULT,
        .has_time_zero = writer->run->settings.timing != TIMING_NONE,
        .switch_source = writer->form->per_cpu ? SWITCHES_OF_TASKS : 0,
        .snapshots = writer->form->snapshots || writer->form->chunk == 0,
        .per_cpu = writer->form->per_cpu,
        .art_numerator = CPU_CRYSTAL_NUMERATOR,
        .art_denominator = CPU_CRYSTAL_DENOMINATOR,
        .nonturbo_ratio = CPU_BUS_RATIO,
    };
}

static void put_mapping(const Writer *writer, const ProcessNote *mapping, PerfStamp stamp) {
    perf_write_mapping(writer->out, mapping->start, mapping->size, mapping->offset, mapping->path,
                       stamp);
}

/* It forks from the first thread, and halfway through its stays it execs the same program. */
static void put_child(const Writer *writer, const RunThread *thread) {
    PerfStamp birth = stamp_of(writer, writer->run->threads.items[0].tid, thread->first_tsc, 0);
    struct {
        uint32_t pid, parent_pid, tid, parent_tid;
        uint64_t time;
    } fork = {thread->tid, birth.pid, thread->tid, birth.tid, birth.time};
    size_t n_stays = 0, seen = 0;

    perf_write_record(writer->out, PERF_RECORD_FORK, 0, BYTES_OF(fork), NULL, birth);
    ARRAY_FOREACH(stay, &writer->cpus.stays)
        n_stays += stay->thread == thread;
    ARRAY_FOREACH(stay, &writer->cpus.stays)
        if (stay->thread == thread && seen++ == n_stays / 2) {
            PerfStamp exec = stamp_of(writer, thread->tid, stay->in_tsc + 4, stay->cpu);

            perf_write_comm(writer->out, PERF_RECORD_MISC_COMM_EXEC, "successor", exec);
            ARRAY_FOREACH(mapping, &writer->run->mappings)
                put_mapping(writer, *mapping, exec);
        }
}

static void put_switches(const Writer *writer, const Stay *stay) {
    pid_t tid = stay->thread->tid;

    perf_write_record(writer->out, PERF_RECORD_SWITCH, 0, (Bytes){0}, NULL,
                      stamp_of(writer, tid, stay->in_tsc, stay->cpu));
    perf_write_record(writer->out, PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, (Bytes){0},
                      NULL, stamp_of(writer, tid, stay->out_tsc, stay->cpu));
}

static void put_sideband(const Writer *writer) {
    const Run *run = writer->run;

    ARRAY_FOREACH(thread, &run->threads)
        if (writer->form->family && thread != run->threads.items)
            put_child(writer, thread);
        else
            perf_write_comm(writer->out, 0, run->name, stamp_of(writer, thread->tid, 0, 0));

    ARRAY_FOREACH(mapping, &run->mappings)
        put_mapping(writer, *mapping, stamp_of(writer, (*mapping)->tid, (*mapping)->tsc, 0));
    for (size_t i = 0; writer->form->per_cpu && i < writer->cpus.stays.count; i++)
        put_switches(writer, &writer->cpus.stays.items[i]);
}

/* A full buffer takes nothing, so the offsets go on as if nothing were missing. */
static void put_truncation(const Writer *writer, const PerfChunk *record) {
    uint64_t body[] = {0, record->offset, PERF_AUX_FLAG_TRUNCATED};

    perf_write_record(writer->out, PERF_RECORD_AUX, 0, BYTES_OF(body), NULL,
                      stamp_of(writer, (pid_t)record->tid, 0, record->cpu));
}

static size_t chunk_boundary(const PerfForm *form, Bytes stream, size_t n) {
    size_t offset = MIN(n * (form->chunk ?: stream.size), stream.size);

    return form->torn || offset == 0 || offset == stream.size ? offset
                                                              : packet_boundary(stream, offset);
}

static void put_stream(Writer *writer, PerfChunk record, Bytes stream) {
    const PerfForm *form = writer->form;
    size_t step = form->chunk ?: stream.size, reach = form->snapshots ? CHUNKS_PER_SNAPSHOT : 1;

    record.reference = writer->run->last_tsc;
    for (size_t n = 0; n * step < stream.size; n++) {
        size_t begin = chunk_boundary(form, stream, n + 1 - MIN(n + 1, reach));
        size_t end = chunk_boundary(form, stream, n + 1);

        if (form->lossy && n - FIRST_LOST_CHUNK < reach) {
            if (!form->snapshots)
                put_truncation(writer, &record);
            continue;
        }
        perf_write_chunk(writer->out, record, (Bytes){stream.data + begin, end - begin});
        record.offset += end - begin;
    }
}

static void put_data(Writer *writer) {
    const Run *run = writer->run;

    perf_write_pt_info(writer->out, describe_pt(writer));
    put_sideband(writer);
    for (uint32_t i = 0; writer->form->per_cpu && i < writer->cpus.streams.count; i++)
        put_stream(writer, (PerfChunk){.buffer = i, .tid = run->pid, .cpu = i},
                   buffer_bytes(&writer->cpus.streams.items[i].bytes));
    for (uint32_t i = 0; !writer->form->per_cpu && i < run->threads.count; i++)
        put_stream(writer,
                   (PerfChunk){.buffer = i, .tid = run->threads.items[i].tid, .cpu = UINT32_MAX},
                   run->threads.items[i].stream);
}

static void put_build_id(PerfWriter *out, const char *path) {
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    _cleanup_(unmap_file) Bytes elf = {0};

    if (fd >= 0 && map_file(fd, &elf) >= 0)
        perf_write_build_id(out, path, elf);
}

int perf_data_write(const Run *run, const PerfForm *form, FILE *file) {
    PerfWriter out;
    _cleanup_(writer_clear) Writer writer = {run, form, &out};

    int r = form->per_cpu || form->family ? cpus_schedule(&writer.cpus, run) : 0;
    if (r < 0)
        return r;

    perf_writer_begin(&out, file, form->pipe, run_config(run), form->per_cpu);
    out.attr.exclude_kernel = !run->settings.kernel;
    ARRAY_FOREACH(mapping, &run->mappings)
        put_build_id(&out, (*mapping)->path);
    put_data(&writer);
    return perf_writer_finish(&out);
}
