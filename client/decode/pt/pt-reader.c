#include "client/decode/pt/pt-reader.h"

#include "client/decode/pt/pt-config.h"
#include "client/decode/pt/pt-encode.h"

/* Those that say nothing about where execution went. */
#define SILENT_PACKETS                                                               \
    (1U << ppt_pad | 1U << ppt_tsc | 1U << ppt_tma | 1U << ppt_mtc | 1U << ppt_cyc | \
     1U << ppt_cbr | 1U << ppt_mode | 1U << ppt_pip | 1U << ppt_vmcs)

int pt_reader_init(PtReader *reader, const Manifest *manifest, Bytes stream) {
    struct pt_config config = pt_config_for(manifest, stream);

    *reader = (PtReader){manifest, pt_pkt_alloc_decoder(&config), .clock.settings = &manifest->pt,
                         .mode.csl = 1};
    return reader->packets ? 0 : -ENOMEM;
}

void pt_reader_clear(PtReader *reader) {
    pt_pkt_free_decoder(TAKE_PTR(reader->packets));
}

static void set_clock(PtReader *reader, PacketKind kind, uint64_t value) {
    uint64_t before = reader->clock.tsc;

    pt_clock_take(&reader->clock, (Packet){kind, .value = value}, false);
    if (kind == PACKET_TSC || reader->clock.tsc != before)
        reader->cycles = 0;
}

static void take_timing(PtReader *reader, const struct pt_packet *packet) {
    switch (packet->type) {
    case ppt_tsc:
        set_clock(reader, PACKET_TSC, packet->payload.tsc.tsc);
        break;
    case ppt_tma:
        set_clock(reader, PACKET_TMA,
                  packet->payload.tma.ctc | (uint64_t)packet->payload.tma.fc << TMA_CRYSTAL_BITS);
        break;
    case ppt_mtc:
        set_clock(reader, PACKET_MTC, packet->payload.mtc.ctc);
        break;
    case ppt_cyc:
        reader->cycles += packet->payload.cyc.value;
        break;
    case ppt_cbr:
        reader->bus_ratio = packet->payload.cbr.ratio;
        break;
    default:
        break;
    }
}

int pt_reader_next(PtReader *reader, struct pt_packet *packet) {
    int size = pt_pkt_next(reader->packets, packet, sizeof(*packet));
    if (size < 0)
        return size;

    reader->offset += (size_t)size;
    switch (packet->type) {
    case ppt_psb:
    case ppt_ovf:
        reader->in_psb = packet->type == ppt_psb;
        reader->tracing = false;
        reader->ip = 0;
        break;
    case ppt_psbend:
        reader->in_psb = false;
        break;
    case ppt_tip:
    case ppt_tip_pge:
    case ppt_tip_pgd:
    case ppt_fup:
        reader->tracing = packet->type != ppt_tip_pgd;
        reader->ip = packet_address(
            (Packet){.address_format = packet->payload.ip.ipc, .value = packet->payload.ip.ip},
            reader->ip);
        break;
    case ppt_mode:
        if (packet->payload.mode.leaf == pt_mol_exec)
            reader->mode = packet->payload.mode.bits.exec;
        break;
    default:
        take_timing(reader, packet);
    }
    return 0;
}

/* Reads a PSB and what belongs to it. */
static int read_header(PtReader *reader, size_t psb) {
    struct pt_packet packet;
    int status = pt_pkt_sync_set(reader->packets, psb);

    reader->offset = psb;
    if (status >= 0)
        status = pt_reader_next(reader, &packet);
    while (status >= 0 && reader->in_psb) {
        status = pt_reader_next(reader, &packet);
        if (status >= 0 && packet.type == ppt_psb)
            return -pte_bad_context;
    }
    return status;
}

static bool enabling_follows(PtReader reader, size_t psb) {
    struct pt_packet packet;

    for (int status = read_header(&reader, psb); status >= 0;) {
        status = pt_reader_next(&reader, &packet);
        if (status >= 0 && !(SILENT_PACKETS >> packet.type & 1))
            return packet.type == ppt_tip_pge;
    }
    return false;
}

/* By erratum BDM70, a PSB just before tracing is enabled can claim that it is on already. */
int pt_reader_enter(PtReader *reader, size_t psb) {
    bool off = enabling_follows(*reader, psb);
    int status = read_header(reader, psb);

    reader->tracing &= !off;
    return status;
}

size_t pt_reader_restate(const PtReader *reader, uint8_t ret[MAX_RESTATEMENT_BYTES]) {
    enum { TSC_BITS = 56 };
    const PtClock *clock = &reader->clock;
    const OptionalPacket packets[] = {
        {true, {ppt_psb}},
        {true, {ppt_tsc, .payload.tsc = {clock->tsc & ((UINT64_C(1) << TSC_BITS) - 1)}}},
        {clock->state >= CLOCK_AT_TMA, {ppt_tma, .payload.tma = {clock->crystal, clock->since}}},
        {reader->bus_ratio != 0, {ppt_cbr, .payload.cbr = {reader->bus_ratio}}},
        {true, {ppt_psbend}},
        /* Outside a PSB, it keeps libipt from gauging the cycle rate across an absence. */
        {reader->bus_ratio != 0, {ppt_cbr, .payload.cbr = {reader->bus_ratio}}},
        {reader->cycles != 0, {ppt_cyc, .payload.cyc = {reader->cycles}}},
        {true, {ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec = reader->mode}}},
        {true, {ppt_tip_pge, .payload.ip = {pt_ipc_full, reader->ip}}},
    };

    return pt_encode(packets, ELEMENTSOF(packets), ret, MAX_RESTATEMENT_BYTES);
}
