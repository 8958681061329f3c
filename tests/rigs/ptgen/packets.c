#include "tests/rigs/ptgen/packets.h"

#include "tests/programs/kernel.h"

enum { SHORT_TNT_BITS = 6, LONG_TNT_BITS = 47, LINE_BYTES = 64, LONGEST_IP_PACKET = 7 };

#define TSC_PACKET_MASK ((UINT64_C(1) << 56) - 1)

int packets_init(Packets *packets, const Settings *settings, uint8_t *buffer, size_t capacity) {
    struct pt_config config;

    pt_config_init(&config);
    config.begin = buffer;
    config.end = buffer + capacity;
    *packets = (Packets){
        .settings = settings,
        .encoder = pt_alloc_encoder(&config),
        .next_mtc = UINT64_MAX,
        .bus_ratio = CPU_BUS_RATIO,
    };
    return packets->encoder ? 0 : -ENOMEM;
}

void packets_clear(Packets *packets) {
    pt_free_encoder(TAKE_PTR(packets->encoder));
}

static void put(Packets *packets, struct pt_packet packet) {
    int size = pt_enc_next(packets->encoder, &packet);

    /* The tracer stops well short of the buffer's end, so this would be a bug of ours. */
    if (size < 0) {
        fprintf(stderr, "ptgen: cannot encode a packet: %s\n", pt_errstr(pt_errcode(size)));
        _exit(EXIT_FAILURE);
    }
    packets->size += size;
}

static void pad_to(Packets *packets, unsigned multiple) {
    while (packets->size % multiple != 0)
        put(packets, (struct pt_packet){ppt_pad});
}

static uint64_t cycles_at(const Packets *packets, uint64_t tsc) {
    return (uint64_t)((unsigned __int128)tsc * packets->bus_ratio / CPU_BUS_RATIO);
}

static void put_cyc(Packets *packets, uint64_t tsc) {
    if (packets->settings->timing < TIMING_CYC || tsc <= packets->last_cyc)
        return;

    uint64_t cycles = cycles_at(packets, tsc) - cycles_at(packets, packets->last_cyc);
    put(packets, (struct pt_packet){ppt_cyc, .payload.cyc.value = cycles});
    packets->last_cyc = tsc;
}

static uint64_t mtc_interval(const Packets *packets) {
    return (uint64_t)CPU_TICKS_PER_CRYSTAL << packets->settings->mtc_period;
}

static void resume_timing(Packets *packets) {
    uint64_t interval = mtc_interval(packets);

    packets->last_cyc = packets->tsc;
    if (packets->settings->timing >= TIMING_MTC)
        packets->next_mtc = (packets->tsc / interval + 1) * interval;
}

static void put_ip(Packets *packets, enum pt_packet_type type, uint64_t ip) {
    uint64_t changed = ip ^ packets->last_ip;
    enum pt_ip_compression compression = pt_ipc_sext_48;

    if (ip == 0)
        compression = pt_ipc_suppressed;
    else if (packets->last_ip != 0 && changed <= UINT32_MAX)
        compression = changed <= UINT16_MAX ? pt_ipc_update_16 : pt_ipc_update_32;

    if (packets->settings->awkward && packets->size % LINE_BYTES > LINE_BYTES - LONGEST_IP_PACKET)
        pad_to(packets, LINE_BYTES);
    put(packets, (struct pt_packet){type, .payload.ip = {compression, ip}});
    if (ip != 0)
        packets->last_ip = ip;
}

void packets_flush(Packets *packets) {
    if (packets->tnt.bit_size == 0)
        return;

    put_cyc(packets, packets->tnt_tsc);
    put(packets, (struct pt_packet){packets->tnt.bit_size > SHORT_TNT_BITS ? ppt_tnt_64 : ppt_tnt_8,
                                    .payload.tnt = TAKE_STRUCT(packets->tnt)});
    for (size_t i = 0; i < packets->n_deferred; i++)
        put_ip(packets, ppt_tip, packets->deferred[i]);
    packets->n_deferred = 0;
}

void packets_keep_time(Packets *packets) {
    while (unlikely(packets->tsc >= packets->next_mtc)) {
        uint8_t count = packets->next_mtc / mtc_interval(packets);

        packets_flush(packets);
        put_cyc(packets, packets->next_mtc);
        put(packets, (struct pt_packet){ppt_mtc, .payload.mtc.ctc = count});
        packets->next_mtc += mtc_interval(packets);
    }
}

/* Brings the stream up to the present, ready for a packet that is not a TNT. */
static void catch_up(Packets *packets) {
    packets_flush(packets);
    packets_keep_time(packets);
    put_cyc(packets, packets->tsc);
}

static void put_time(Packets *packets) {
    uint64_t tsc = packets->tsc;
    struct pt_packet_tma tma = {tsc / CPU_TICKS_PER_CRYSTAL, tsc % CPU_TICKS_PER_CRYSTAL};

    if (packets->settings->timing >= TIMING_TSC)
        put(packets, (struct pt_packet){ppt_tsc, .payload.tsc.tsc = tsc & TSC_PACKET_MASK});
    if (packets->settings->timing >= TIMING_MTC)
        put(packets, (struct pt_packet){ppt_tma, .payload.tma = tma});
    put(packets, (struct pt_packet){ppt_cbr, .payload.cbr.ratio = packets->bus_ratio});
}

static void put_mode(Packets *packets) {
    put(packets, (struct pt_packet){ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec.csl = 1}});
    packets->mode_known = true;
}

void packets_tnt(Packets *packets, bool taken) {
    packets_keep_time(packets);
    if (packets->tnt.bit_size == 0)
        packets->tnt_tsc = packets->tsc;
    packets->tnt.payload = packets->tnt.payload << 1 | taken;
    if (++packets->tnt.bit_size == (packets->settings->long_tnt ? LONG_TNT_BITS : SHORT_TNT_BITS))
        packets_flush(packets);
}

void packets_tip(Packets *packets, uint64_t ip, bool may_defer) {
    packets_keep_time(packets);
    if (may_defer && packets->settings->deferred_tips && packets->tnt.bit_size > 0 &&
        packets->n_deferred < MAX_DEFERRED_TIPS) {
        packets->deferred[packets->n_deferred++] = ip;
        return;
    }
    catch_up(packets);
    put_ip(packets, ppt_tip, ip);
}

static void enter_kernel(Packets *packets, uint64_t entry) {
    packets->kernel_entry = packets->settings->kernel ? entry : 0;
    put_ip(packets, packets->kernel_entry ? ppt_tip : ppt_tip_pgd, packets->kernel_entry);
}

static void run_kernel(Packets *packets, uint64_t comeback) {
    if (TAKE(packets->kernel_entry, 0) == KERNEL_SYSCALL) {
        packets_tip(packets, KERNEL_WORK, false);
        packets_tnt(packets, comeback % 2);
        packets_tip(packets, KERNEL_DISPATCH + KERNEL_CALL_BYTES, false);
        packets_tip(packets, KERNEL_SYSCALL + KERNEL_CALL_BYTES, false);
    }
    packets_tip(packets, comeback, false);
}

void packets_enable(Packets *packets, uint64_t ip) {
    if (packets->kernel_entry) {
        run_kernel(packets, ip);
        return;
    }
    catch_up(packets);
    if (!packets->settings->awkward || !packets->mode_known)
        put_mode(packets);
    put_ip(packets, ppt_tip_pge, ip);
}

void packets_disable(Packets *packets, uint64_t target) {
    catch_up(packets);
    if (target == 0)
        enter_kernel(packets, KERNEL_SYSCALL);
    else
        put_ip(packets, ppt_tip_pgd, target);
}

void packets_interrupt(Packets *packets, uint64_t ip) {
    catch_up(packets);
    put_ip(packets, ppt_fup, ip);
    enter_kernel(packets, KERNEL_INTERRUPT);
}

void packets_overflow(Packets *packets, uint64_t resume_ip) {
    put(packets, (struct pt_packet){ppt_ovf});
    resume_timing(packets);
    packets->last_ip = 0;
    if (resume_ip != 0)
        put_ip(packets, ppt_fup, resume_ip);
}

uint64_t packets_psb(Packets *packets, uint64_t ip, bool stray) {
    catch_up(packets);

    uint64_t offset = packets->size;
    put(packets, (struct pt_packet){ppt_psb});
    packets->last_ip = 0;
    ip = packets->kernel_entry ?: ip;
    if (ip != 0) {
        if (packets->settings->awkward)
            put(packets, (struct pt_packet){ppt_mode, .payload.mode.leaf = pt_mol_tsx});
        put_mode(packets);
        put_ip(packets, ppt_fup, ip);
    }
    put_time(packets);
    put(packets, (struct pt_packet){ppt_psbend});
    if (stray)
        packets->last_ip = 0;
    return offset;
}

void packets_change_frequency(Packets *packets, uint8_t bus_ratio) {
    catch_up(packets);
    packets->bus_ratio = bus_ratio;
    put(packets, (struct pt_packet){ppt_cbr, .payload.cbr.ratio = bus_ratio});
}

void packets_restart(Packets *packets, uint64_t tsc) {
    if (packets->kernel_entry) {
        put_ip(packets, ppt_fup, packets->kernel_entry);
        put_ip(packets, ppt_tip_pgd, 0);
    }
    packets->tsc = tsc;
    resume_timing(packets);

    /* Stopping the unit flushes it, which pads the output. */
    pad_to(packets, 8);
    packets->mode_known = false;
    if (packets->size > 0)
        put_time(packets);
    if (packets->kernel_entry) {
        put_mode(packets);
        put_ip(packets, ppt_tip_pge, packets->kernel_entry);
    }
}
