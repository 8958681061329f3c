#include "daemon/engine/pt/contents.h"

const uint8_t *pt_first_psb(Bytes ring) {
    static const uint8_t psb[] = {2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82,
                                  2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82};

    return ring.size > 0 ? memmem(ring.data, ring.size, psb, sizeof(psb)) : NULL;
}

/* The size of a packet that tells of no code, or 0 (Intel SDM, "Trace Packets and Data Types"). */
static size_t idle_packet_size(const uint8_t *at, size_t left) {
    enum { EXTENDED = 0x02, CYC = 0x03, CYC_GOES_ON = 0x04 };
    static const uint8_t sizes[256] = {
        [0x00] = 1, /* PAD */
        [0x19] = 8, /* TSC */
        [0x59] = 2, /* MTC */
        [0x99] = 2, /* MODE */
    };
    static const uint8_t extended_sizes[256] = {
        [0x03] = 4, /* CBR */
        [0x23] = 2, /* PSBEND */
        [0x43] = 8, /* PIP */
        [0x73] = 7, /* TMA */
        [0x82] = 2, /* An eighth of a PSB */
        [0xc8] = 7, /* VMCS */
    };
    size_t size = 1;

    if (*at == EXTENDED)
        return left > 1 ? extended_sizes[at[1]] : 0;
    if ((*at & CYC) != CYC)
        return sizes[*at];

    for (bool goes_on = *at & CYC_GOES_ON; goes_on && size < left; size++)
        goes_on = at[size] & 1;
    return size;
}

PtContents pt_contents(Bytes ring) {
    const uint8_t *psb = pt_first_psb(ring);
    if (!psb)
        return ring.size > 0 ? PT_HOLDS_MORE : PT_HOLDS_NOTHING;

    for (size_t at = (size_t)(psb - ring.data), size; at < ring.size; at += size)
        if ((size = idle_packet_size(ring.data + at, ring.size - at)) == 0)
            return PT_HOLDS_MORE;
    return PT_HOLDS_TIMING;
}
