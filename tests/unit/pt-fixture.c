#include "tests/unit/pt-fixture.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "client/source/source.h"
#include "common/io.h"

#define IMAGE IMAGES_DIRECTORY "/shapes"

enum { STREAM_CAPACITY = 16 * 4096 };

Trace *trace;
TraceThread *thread;
FlowEvents events;
ManifestProbes probes;

static uint8_t packets[STREAM_CAPACITY];
static size_t packets_size;
static uint8_t *guard_page;

static void write_recording(const char *directory) {
    Bytes code = read_file(program("shapes"));
    Checksum checksum = checksum_of(code);
    uint64_t copy = SHAPES_BASE + REPLACED_SHIFT;
    ManifestFile files[] = {{IMAGE, code.size, checksum.text}};
    ManifestThread threads[] = {{1, "shapes", THREADS_DIRECTORY "/1", 1, END_NS}};
    ManifestMapping mappings[] = {
        {SHAPES_BASE, SHAPES_BASE + 0x2000, 0, 0, "/shapes", IMAGE},
        {ANONYMOUS, ANONYMOUS + 0x1000, 0, 0, "//anon", NULL, "it was not saved"},
        {copy, copy + 0x2000, 0, 0, "/shapes", IMAGE},
        {copy, copy + 0x2000, INNER - OUTER, REPLACED_NS, "/shapes", IMAGE},
    };
    Manifest manifest = {
        .version = 1, /* It has no history. */
        .session = "shapes",
        .reason = "test",
        .host = {"host", "kernel", {"GenuineIntel", 6, 0x8f}},
        .frozen_at = {.ns = END_NS, .tsc = END_NS},
        .tsc.mult = 1,
        .engines = {(char *[]){"pt"}, 1},
        .pt = {.tsc = true,
               .return_compression = true,
               .max_nonturbo_ratio = 1,
               .tsc_art_numerator = 10,
               1},
        .probes = probes,
        .process = {1, 1, .name = "shapes"},
        .threads = {threads, ELEMENTSOF(threads)},
        .mappings = {mappings, ELEMENTSOF(mappings)},
        .files = {files, ELEMENTSOF(files)},
    };
    Error error;

    cr_assert_eq(make_directories(format("%s/" IMAGES_DIRECTORY, directory), 0700), 0);
    write_file(format("%s/" IMAGE, directory), code.data, code.size);

    _cleanup_close_ int dir_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cr_assert_eq(manifest_save(&manifest, dir_fd, &error), 0, "%s", error.text);
}

static void release(_unused_ void *nothing) {
    array_clear(&events);
    trace_free(trace);
    munmap(guard_page - STREAM_CAPACITY, STREAM_CAPACITY + 1);
}

void begin_stream(void) {
    const char *directory = scratch("recording");
    Error error;

    write_recording(directory);
    cr_assert_eq(source_open(directory, &(DecodeOptions){0}, &trace, &error), 0, "%s", error.text);
    thread = &trace->threads.items[0];
    thread->off_cpu.count = 0; /* Recorded without a stream, it seems never to have run. */

    uint8_t *area = mmap(NULL, STREAM_CAPACITY + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(mprotect(area, STREAM_CAPACITY, PROT_READ | PROT_WRITE), 0);
    guard_page = area + STREAM_CAPACITY;
    at_teardown(release, trace);
}

Bytes stream_so_far(void) {
    return (Bytes){packets, packets_size};
}

void put(struct pt_packet packet) {
    struct pt_config config = {sizeof(config), packets + packets_size, packets + sizeof(packets)};
    struct pt_encoder *encoder = pt_alloc_encoder(&config);
    int size = pt_enc_next(encoder, &packet);

    pt_free_encoder(encoder);
    cr_assert_gt(size, 0, "%s", pt_errstr(pt_errcode(size)));
    packets_size += size;
}

void put_bytes(const char *bytes, size_t size) {
    memcpy(packets + packets_size, bytes, size);
    packets_size += size;
}

void ip_packet(enum pt_packet_type type, uint64_t ip) {
    put((struct pt_packet){type, .payload.ip = {ip ? pt_ipc_sext_48 : pt_ipc_suppressed, ip}});
}

void tsc(uint64_t value) {
    put((struct pt_packet){ppt_tsc, .payload.tsc.tsc = value});
}

void psb(uint64_t time, uint64_t ip) {
    put((struct pt_packet){ppt_psb});
    if (time != 0)
        tsc(time);
    if (trace->manifest.pt.mtc)
        put((struct pt_packet){ppt_tma, .payload.tma = {time / 10, time % 10}});
    put((struct pt_packet){ppt_cbr, .payload.cbr.ratio = 1});
    put((struct pt_packet){ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec.csl = 1}});
    if (ip != 0)
        ip_packet(ppt_fup, ip);
    put((struct pt_packet){ppt_psbend});
}

void tnt(const char *bits) {
    struct pt_packet packet = {ppt_tnt_8, .payload.tnt.bit_size = strlen(bits)};

    for (; *bits; bits++)
        packet.payload.tnt.payload = packet.payload.tnt.payload << 1 | (*bits == 'T');
    put(packet);
}

void interrupt(uint64_t ip) {
    ip_packet(ppt_fup, ip);
    disable(0);
}

static int collect(_unused_ FlowSink *sink, const FlowEvent *batch, size_t count,
                   _unused_ Error *error) {
    int r = ARRAY_RESERVE(&events, count);

    for (size_t i = 0; r >= 0 && i < count; i++)
        r = ARRAY_PUSH(&events, batch[i]);
    return r;
}

static const char *describe_events(void) {
    static const char *const kinds[] = {
        [FLOW_CALL] = "call",     [FLOW_RETURN] = "return", [FLOW_JUMP] = "jump",
        [FLOW_RESUME] = "resume", [FLOW_LEAVE] = "leave",
    };
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    for (size_t i = 0; i + 1 < events.count; i++) {
        const FlowEvent *event = &events.items[i];

        fputs(i > 0 ? ", " : "", out);
        if (event->kind == FLOW_GAP || event->kind == FLOW_UNSEEN)
            fputs(event->kind == FLOW_GAP ? "gap" : "unseen", out);
        else
            fprintf(out, "%s %s", kinds[event->kind], event->symbol->name);
    }
    fclose(out);
    return at_teardown(free, text);
}

static const char *decode_with(DecoderChoice decoder, Bytes stream) {
    TraceThread copy = *thread;
    FlowSink sink = {collect};
    Error error;

    set_packets(&copy,
                (Bytes){memcpy(guard_page - stream.size, stream.data, stream.size), stream.size});
    trace->options.decoder = decoder;
    trace->slow_path_bytes = 0;
    events.count = 0;
    cr_assert_eq(pt_decode_thread(trace, &copy, &sink, &error), 0, "%s", error.text);

    cr_assert(events.count > 0 && events.items[events.count - 1].kind == FLOW_END);
    for (size_t i = 1; i < events.count; i++)
        if (events.items[i].time_ns < events.items[i - 1].time_ns)
            cr_assert_fail("time goes back at event %zu", i);
    return describe_events();
}

const char *decode(Bytes stream) {
    const char *by_libipt = decode_with(DECODER_LIBIPT, stream);
    _cleanup_(array_clear) FlowEvents expected = TAKE_STRUCT(events);

    cr_assert_str_eq(decode_with(DECODER_AUTO, stream), by_libipt);
    for (size_t i = 0; i < events.count; i++)
        if (!flow_events_equal(&events.items[i], &expected.items[i]))
            cr_assert_fail("the decoders differ at event %zu of %s", i, by_libipt);
    return by_libipt;
}
