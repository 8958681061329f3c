#include "client/decode/pt/pt-kernel.h"

#include "client/decode/pt/pt-reader.h"
#include "common/symbols/address-space.h"

enum {
    OPCODE_MASK = 0x1f,
    OPCODE_TIP_PGD = 0x01,
    OPCODE_TIP_PGE = 0x11,
    MODE_BYTES = 2,
};

/* It never writes more than it has read, so it can write where it reads. */
typedef struct Rewriter {
    PtReader reader;
    uint8_t *out;
    enum { NOT_TRACING, IN_USER_CODE, IN_KERNEL } state;
    bool holds_mode; /* A MODE.Exec waits for the next address that is kept. */
    uint8_t mode[MODE_BYTES];
} Rewriter;

static void rewriter_clear(Rewriter *rewriter) {
    pt_reader_clear(&rewriter->reader);
}

static void keep(Rewriter *rewriter, Bytes packet) {
    memmove(rewriter->out, packet.data, packet.size);
    rewriter->out += packet.size;
}

/*
 * An address that follows one in the other half of memory is never compressed, so dropping the
 * kernel's changes the meaning of no other.
 */
static void take_address(Rewriter *rewriter, enum pt_packet_type type, Bytes packet) {
    if (address_is_kernel(rewriter->reader.ip)) {
        if (type == ppt_tip && rewriter->state == IN_USER_CODE)
            *rewriter->out++ = OPCODE_TIP_PGD;
        rewriter->state = IN_KERNEL;
        return;
    }

    if (TAKE(rewriter->holds_mode, false))
        keep(rewriter, (Bytes){rewriter->mode, MODE_BYTES});

    uint8_t *opcode = rewriter->out;
    keep(rewriter, packet);
    if (type == ppt_tip && rewriter->state == IN_KERNEL)
        *opcode = (*opcode & ~OPCODE_MASK) | OPCODE_TIP_PGE;
    rewriter->state = IN_USER_CODE;
}

static void take(Rewriter *rewriter, const struct pt_packet *packet, Bytes bytes) {
    bool wanted = rewriter->state != IN_KERNEL || rewriter->reader.in_psb;

    switch (packet->type) {
    case ppt_tip:
    case ppt_tip_pge:
    case ppt_fup:
        if (packet->payload.ip.ipc == pt_ipc_suppressed)
            break;
        take_address(rewriter, packet->type, bytes);
        return;
    case ppt_mode:
        if (packet->payload.mode.leaf != pt_mol_exec || rewriter->state == IN_USER_CODE ||
            rewriter->reader.in_psb)
            break;
        memcpy(rewriter->mode, bytes.data, MODE_BYTES);
        rewriter->holds_mode = true;
        return;
    case ppt_ovf:
        wanted = true;
        rewriter->state = NOT_TRACING;
        break;
    case ppt_tip_pgd:
        rewriter->state = NOT_TRACING;
        break;
    case ppt_psbend:
    case ppt_tsc:
    case ppt_tma:
    case ppt_mtc:
    case ppt_cyc:
    case ppt_cbr:
        wanted = true;
        break;
    default:
        break;
    }
    if (wanted)
        keep(rewriter, bytes);
}

int pt_remove_kernel(const Manifest *manifest, Bytes *packets) {
    /* A prepared piece is a private copy. */
    _cleanup_(rewriter_clear) Rewriter rewriter = {.out = (uint8_t *)packets->data};
    PtReader *reader = &rewriter.reader;
    struct pt_packet packet;
    size_t done = 0;

    if (pt_reader_init(reader, manifest, *packets) < 0)
        return -ENOMEM;

    pt_pkt_sync_set(reader->packets, 0);
    for (; pt_reader_next(reader, &packet) >= 0; done = reader->offset)
        take(&rewriter, &packet, (Bytes){packets->data + done, reader->offset - done});

    /* Damage is passed on, for the decoder to report. */
    keep(&rewriter, (Bytes){packets->data + done, packets->size - done});
    memset(rewriter.out, 0, PACKET_OVERREAD);
    packets->size = (size_t)(rewriter.out - packets->data);
    return 0;
}
