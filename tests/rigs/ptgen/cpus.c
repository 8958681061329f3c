#include "tests/rigs/ptgen/cpus.h"

#include <intel-pt.h>

enum { SWITCH_LEAD_TICKS = 8, MIN_CPUS = 2, MAX_PACKET_BYTES = 16 };

DEFINE_CLEANUP(struct pt_packet_decoder *, pt_pkt_free_decoder)
DEFINE_CLEANUP(struct pt_encoder *, pt_free_encoder)

static struct pt_config config_over(Bytes bytes) {
    struct pt_config config;

    pt_config_init(&config);
    config.begin = (uint8_t *)bytes.data;
    config.end = config.begin + bytes.size;
    return config;
}

static struct pt_packet_decoder *decode(Bytes bytes) {
    struct pt_config config = config_over(bytes);
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);

    if (decoder)
        pt_pkt_sync_set(decoder, 0);
    return decoder;
}

/* A TSC packet outside a PSB marks a restart. */
static int find_stays(Cpus *cpus, const RunThread *thread) {
    _cleanup_(pt_pkt_free_decoderp) struct pt_packet_decoder *decoder = decode(thread->stream);
    const Truth *truth = thread->truths, *truths_end = truth + thread->n_truths;
    struct pt_packet packet;
    bool in_psb = false, begun = false;

    for (size_t at = 0; decoder && pt_pkt_next(decoder, &packet, sizeof(packet)) > 0;) {
        in_psb = packet.type == ppt_psb || (in_psb && packet.type != ppt_psbend);
        if (packet.type == ppt_tsc && !(in_psb && begun)) {
            Stay stay = {thread,
                         {thread->stream.data + (begun ? at : 0)},
                         packet.payload.tsc.tsc - SWITCH_LEAD_TICKS};

            if (ARRAY_PUSH(&cpus->stays, stay) < 0)
                return -ENOMEM;
            begun = true;
        }
        at += packet.size;
        if (!begun)
            continue;

        Stay *stay = &cpus->stays.items[cpus->stays.count - 1];
        stay->packets.size = thread->stream.data + at - stay->packets.data;
        for (; truth < truths_end && truth->offset <= at; truth++)
            stay->out_tsc = truth->tsc + SWITCH_LEAD_TICKS;
    }
    return decoder ? 0 : -ENOMEM;
}

static int put(CpuStream *cpu, struct pt_packet packet) {
    uint8_t bytes[MAX_PACKET_BYTES];
    struct pt_config config = config_over((Bytes){bytes, sizeof(bytes)});
    _cleanup_(pt_free_encoderp) struct pt_encoder *encoder = pt_alloc_encoder(&config);

    int size = pt_enc_next(encoder, &packet);
    return size < 0 ? -EINVAL : buffer_append(&cpu->bytes, bytes, size);
}

/* Addresses are compressed against the CPU's last one, whichever thread that was. */
static void recompress(struct pt_packet_ip *packet, uint64_t *thread_ip, uint64_t *cpu_ip) {
    int bits = packet->ipc == pt_ipc_update_16 ? 16 : packet->ipc == pt_ipc_update_32 ? 32 : 48;

    if (packet->ipc == pt_ipc_suppressed)
        return;

    packet->ip = *thread_ip = *thread_ip >> bits << bits | packet->ip;

    uint64_t changed = packet->ip ^ TAKE(*cpu_ip, packet->ip);
    packet->ipc = changed <= UINT16_MAX   ? pt_ipc_update_16
                  : changed <= UINT32_MAX ? pt_ipc_update_32
                                          : pt_ipc_sext_48;
}

/* A CPU's stream starts with a PSB, which takes in the stay's first timing packets. */
static int copy_stay(CpuStream *cpu, const Stay *stay, struct pt_packet_decoder *decoder,
                     uint64_t *thread_ip) {
    bool opening = cpu->bytes.count == 0 && stay->packets.data != stay->thread->stream.data;
    int r = opening ? put(cpu, (struct pt_packet){ppt_psb}) : 0;
    struct pt_packet packet;

    for (size_t at = 0; r >= 0 && at < stay->packets.size; at += packet.size) {
        if (pt_pkt_next(decoder, &packet, sizeof(packet)) < 0)
            return -EINVAL;

        if (packet.type == ppt_psb || packet.type == ppt_ovf)
            *thread_ip = cpu->last_ip = 0;
        if (packet.type == ppt_tip_pge && packet.payload.ip.ipc == pt_ipc_sext_48)
            cpu->last_ip = ~packet.payload.ip.ip; /* Stays whole, as it may follow a stray FUP. */
        if (packet.type == ppt_tip || packet.type == ppt_tip_pge || packet.type == ppt_tip_pgd ||
            packet.type == ppt_fup)
            recompress(&packet.payload.ip, thread_ip, &cpu->last_ip);
        r = put(cpu, packet);
        if (r >= 0 && packet.type == ppt_cbr && TAKE(opening, false))
            r = put(cpu, (struct pt_packet){ppt_psbend});
    }
    return r;
}

static int choose_cpu(Cpus *cpus, Stay *stay, size_t preferred) {
    size_t count = cpus->streams.count, tried = 0;

    while (tried < count &&
           cpus->streams.items[(preferred + tried) % count].busy_until_tsc >= stay->in_tsc)
        tried++;

    bool add = tried == count || count < MIN_CPUS;
    if (add && ARRAY_PUSH(&cpus->streams, (CpuStream){0}) < 0)
        return -ENOMEM;

    stay->cpu = add ? count : (preferred + tried) % count;
    cpus->streams.items[stay->cpu].busy_until_tsc = stay->out_tsc + SWITCH_LEAD_TICKS;
    return 0;
}

static int compare_stays(const void *a, const void *b) {
    return COMPARE(((const Stay *)a)->in_tsc, ((const Stay *)b)->in_tsc);
}

int cpus_schedule(Cpus *cpus, const Run *run) {
    _cleanup_free_ struct Reader {
        struct pt_packet_decoder *decoder;
        uint64_t last_ip;
    } *readers = calloc(run->threads.count, sizeof(*readers));
    int r = readers ? 0 : -ENOMEM;

    for (size_t i = 0; r >= 0 && i < run->threads.count; i++) {
        readers[i].decoder = decode(run->threads.items[i].stream);
        r = find_stays(cpus, &run->threads.items[i]);
    }
    ARRAY_SORT(&cpus->stays, compare_stays);

    for (size_t i = 0; r >= 0 && i < cpus->stays.count; i++) {
        Stay *stay = &cpus->stays.items[i];
        struct Reader *reader = &readers[stay->thread - run->threads.items];

        r = choose_cpu(cpus, stay, i / 2);
        if (r >= 0)
            r = copy_stay(&cpus->streams.items[stay->cpu], stay, reader->decoder, &reader->last_ip);
    }
    for (size_t i = 0; readers && i < run->threads.count; i++)
        pt_pkt_free_decoder(readers[i].decoder);
    return r;
}

void cpus_clear(Cpus *cpus) {
    ARRAY_FOREACH(stream, &cpus->streams)
        array_clear(&stream->bytes);
    array_clear(&cpus->streams);
    array_clear(&cpus->stays);
}

size_t packet_boundary(Bytes stream, size_t offset) {
    _cleanup_(pt_pkt_free_decoderp) struct pt_packet_decoder *decoder = decode(stream);
    struct pt_packet packet;
    size_t at = 0;

    while (at < offset && pt_pkt_next(decoder, &packet, sizeof(packet)) > 0)
        at += packet.size;
    return MAX(at, offset);
}
