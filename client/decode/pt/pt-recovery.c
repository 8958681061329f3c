#include "client/decode/pt/pt-recovery.h"

#include "client/decode/pt/pt-encode.h"
#include "client/decode/pt/pt-piece.h"

Recovery recovery_begin(Bytes packets, const PtSettings *settings) {
    return (Recovery){
        .at = (uint8_t *)packets.data + PSB_BYTES, /* A prepared piece is a private copy. */
        .end = packets.data + packets.size,
        .clock.settings = settings,
        .in_header = true,
    };
}

static void take(Recovery *recovery, Packet packet) {
    pt_clock_take(&recovery->clock, packet, recovery->in_header);
    if (packet.kind != PACKET_TIP && packet.kind != PACKET_PAD)
        recovery->tnt_before = packet.kind == PACKET_TNT ? packet.value : 0;

    if (packet_tells_flow(packet)) {
        recovery->before_last = TAKE(recovery->last, packet);
        recovery->last_tsc = recovery->clock.tsc;
    }

    if (packet.address_format != ADDRESS_SUPPRESSED) {
        recovery->address = packet_address(packet, recovery->address);
        recovery->address_tsc = recovery->clock.tsc;
    } else if (packet.kind == PACKET_CBR) {
        recovery->bus_ratio = (uint8_t)packet.value;
    } else if (packet.kind == PACKET_MODE_EXEC) {
        recovery->long_mode = packet.value;
    } else if (packet.kind == PACKET_PSBEND) {
        recovery->in_header = false;
    } else if (packet.kind == PACKET_OVF) {
        recovery->in_header = false;
        recovery->address = 0;
    }
}

/* After damage, nobody knows where packets begin, or what their short addresses build on. */
static Packet next_packet(Recovery *recovery) {
    Packet packet = packet_read(recovery->at);

    if (packet.kind == PACKET_UNKNOWN || packet.size > recovery->end - recovery->at) {
        recovery->end = recovery->at;
        recovery->last = (Packet){PACKET_UNKNOWN};
        return (Packet){PACKET_UNKNOWN};
    }
    recovery->at += packet.size;
    take(recovery, packet);
    return packet;
}

void recovery_skip_to(Recovery *recovery, const uint8_t *place) {
    while (recovery->at < MIN(place, recovery->end))
        next_packet(recovery);
}

bool recovery_skip_to_tip(Recovery *recovery, const uint8_t *place, uint64_t address) {
    while (recovery->at < MIN(place, recovery->end))
        if (next_packet(recovery).kind == PACKET_TIP && recovery->address == address)
            return true;
    return recovery->at < place;
}

bool recovery_skip_to_interrupt(Recovery *recovery, const uint8_t *place, uint64_t address) {
    Recovery scan = *recovery, found = {0};
    unsigned later_packets = 0;

    while (scan.at <= place && scan.at < scan.end) {
        Packet packet = next_packet(&scan);

        later_packets += packet_tells_flow(packet);
        if (packet.kind == PACKET_TIP_PGD && scan.before_last.kind == PACKET_FUP &&
            scan.address == address) {
            found = scan;
            later_packets = 0;
        }
    }
    if (!found.at || later_packets > 1)
        return false;

    *recovery = found;
    return true;
}

void recovery_mark_aimless_tip(Recovery scan) {
    enum { NO_PACKET = 0x05 };

    for (bool after_fup = false; scan.at < scan.end;) {
        Packet packet = next_packet(&scan);

        if (packet.kind == PACKET_TIP && packet.address_format == ADDRESS_SUPPRESSED &&
            !after_fup) {
            scan.at[-1] = NO_PACKET;
            return;
        }
        if (packet.kind == PACKET_FUP || packet.kind == PACKET_TIP || packet.kind == PACKET_TNT ||
            packet.kind == PACKET_TIP_PGD || packet.kind == PACKET_PSBEND)
            after_fup = packet.kind == PACKET_FUP;
    }
}

static bool follows_a_call(CodeView *code, uint64_t address) {
    enum { SHORTEST_CALL = 2, LONGEST_CALL = 7 };

    for (uint64_t size = SHORTEST_CALL; size <= LONGEST_CALL; size++) {
        Instruction before = code_view_instruction(code, address - size);

        if (before.next == address &&
            (before.kind == INSTRUCTION_CALL || before.kind == INSTRUCTION_INDIRECT_CALL))
            return true;
    }
    return false;
}

/*
 * Some CPUs defer a TIP until the TNT packet before it is sent, which then also holds outcomes from
 * after the branch. They never defer a return's, nor can the TIP that cut a TNT short be deferred.
 */
static bool may_be_deferred(const Recovery *recovery, CodeView *code) {
    enum { SHORT_TNT_OUTCOMES = 6 };

    if (recovery->tnt_before == 0)
        return false;

    bool cut_short = recovery->tnt_before << SHORT_TNT_OUTCOMES == 0;
    if (cut_short && packet_read(recovery->at).kind == PACKET_TNT)
        return false;
    return !follows_a_call(code, recovery->address);
}

/* Restates the time as of the last MTC, so that the next one finds the clock as it should. */
static size_t encode_header(const Recovery *recovery, uint8_t header[PIECE_HEADROOM]) {
    const PtClock *clock = &recovery->clock;
    bool crystal = clock->state >= CLOCK_AT_TMA;
    uint64_t cycles = (clock->since << RATE_FRACTION_BITS) / (clock->rate ?: UINT64_MAX);
    const OptionalPacket packets[] = {
        {true, {ppt_psb}},
        {clock->state != CLOCK_UNSET,
         {ppt_tsc, .payload.tsc = {crystal ? clock->base : clock->tsc}}},
        {crystal, {ppt_tma, .payload.tma.ctc = (uint16_t)clock->crystal}},
        {recovery->bus_ratio != 0, {ppt_cbr, .payload.cbr = {recovery->bus_ratio}}},
        {crystal, {ppt_cyc, .payload.cyc = {cycles & UINT32_MAX}}},
        {true, {ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec.csl = 1}}},
        {true, {ppt_fup, .payload.ip = {pt_ipc_full, recovery->address}}},
        {true, {ppt_psbend}},
    };

    return pt_encode(packets, ELEMENTSOF(packets), header, PIECE_HEADROOM);
}

const uint8_t *recovery_make_entry(Recovery *recovery, CodeView *code) {
    while (recovery->at < recovery->end) {
        Packet packet = next_packet(recovery);
        uint8_t header[PIECE_HEADROOM];

        if ((packet.kind != PACKET_TIP && packet.kind != PACKET_TIP_PGE) ||
            packet.address_format == ADDRESS_SUPPRESSED || !recovery->long_mode ||
            code_view_bytes(code, recovery->address).size == 0 || may_be_deferred(recovery, code))
            continue;

        size_t size = encode_header(recovery, header);
        return size > 0 ? memcpy(recovery->at - size, header, size) : NULL;
    }
    return NULL;
}
