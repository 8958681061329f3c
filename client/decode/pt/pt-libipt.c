/*
 * libipt hands out blocks of instructions, here ending at every branch, and events between them.
 * A block does not say where its last instruction went. That shows in whatever comes next: another
 * block, or an event that has an address. Until then the branch is pending.
 *
 * Versions 2.0 and 2.1 share a soname, so the one that runs may not be the one whose header was
 * read. No difference between them can be settled at compile time.
 */
#include "client/decode/pt/pt-libipt.h"

#include "client/decode/pt/pt-config.h"
#include "client/decode/pt/pt-recovery.h"

/* So many blocks without a packet are a loop of direct jumps, which only damage leads into. */
enum { MAX_BLOCKS_PER_PACKET = 1 << 14 };

/* The block cache forgets the class of an indirect jump. This is what each version says instead. */
enum { CACHED_INDIRECT_2_0 = ptic_error, CACHED_INDIRECT_2_1 = ptic_ptwrite + 1 };

typedef enum Pending {
    PENDING_NOTHING,
    PENDING_START, /* A PSB has put us in the middle of running code. */
    PENDING_CALL,
    PENDING_RETURN,
    PENDING_JUMP,
    PENDING_CONDITIONAL,
    PENDING_FAR,
} Pending;

typedef struct Decoder {
    PtFlow *flow;
    CodeImage *image;
    struct pt_block_decoder *blocks;
    Pending pending;
    uint64_t site;   /* of the pending branch */
    uint64_t block;  /* Where the last block began. */
    uint64_t cbr_ns; /* The time of a CBR packet that came after it. */
    bool recovered;  /* Decoding began after an error, so libipt has missed some calls. */

    /* For is_false_return(): */
    Recovery tips;            /* Has read as far as the TIP of the last return. */
    const uint8_t *misled_at; /* How far libipt had read when it took a false one, or NULL. */

    /* For hold_tnt_time(): */
    bool reads_ahead;
    const uint8_t *position; /* How far libipt had read when it was last asked. */
    uint64_t tnt_tsc;        /* Of a TNT packet that no branch has used yet, or 0. */
} Decoder;

static size_t read_offset(const Decoder *decoder) {
    uint64_t offset = 0;

    pt_blk_get_offset(decoder->blocks, &offset);
    return offset;
}

static const uint8_t *read_position(const Decoder *decoder) {
    return pt_blk_get_config(decoder->blocks)->begin + read_offset(decoder);
}

static Pending pending_after(enum pt_insn_class last) {
    switch ((int)last) {
    case ptic_call:
        return PENDING_CALL;
    case ptic_return:
        return PENDING_RETURN;
    case ptic_cond_jump:
        return PENDING_CONDITIONAL;
    case ptic_jump:
    case CACHED_INDIRECT_2_0:
    case CACHED_INDIRECT_2_1:
        return PENDING_JUMP;
    case ptic_far_call:
    case ptic_far_return:
    case ptic_far_jump:
        return PENDING_FAR;
    default:
        return PENDING_NOTHING;
    }
}

/* libipt's cache forgets which indirect branches are far ones, so this asks the code. */
static void on_jump(PtFlow *flow, uint64_t site, uint64_t target) {
    InstructionKind kind = address_is_kernel(site) || address_is_kernel(target)
                               ? code_view_instruction(&flow->code, site).kind
                               : INSTRUCTION_JUMP;

    if (kind == INSTRUCTION_SYSCALL)
        pt_flow_call(flow, site, target);
    else if (kind == INSTRUCTION_STRANGE) /* sysret or iret */
        pt_flow_return(flow, site, target);
    else
        pt_flow_jump(flow, site, target);
}

static void arrive(Decoder *decoder, uint64_t address) {
    switch (TAKE(decoder->pending, PENDING_NOTHING)) {
    case PENDING_NOTHING:
        break;
    case PENDING_START:
        pt_flow_resume(decoder->flow, address);
        break;
    case PENDING_CALL:
        pt_flow_call(decoder->flow, decoder->site, address);
        break;
    case PENDING_RETURN:
        pt_flow_return(decoder->flow, decoder->site, address);
        break;
    case PENDING_CONDITIONAL:
        pt_flow_conditional(decoder->flow, decoder->site, address);
        break;
    case PENDING_JUMP:
    case PENDING_FAR:
        on_jump(decoder->flow, decoder->site, address);
        break;
    }
    pt_flow_advance(decoder->flow, TAKE(decoder->cbr_ns, 0));
}

static void advance_to(PtFlow *flow, uint64_t tsc) {
    pt_flow_advance(flow, pt_timescale_ns(&flow->scale, tsc));
}

static void take_time(Decoder *decoder, const struct pt_event *event) {
    if (event->has_tsc)
        advance_to(decoder->flow, event->tsc);
}

/* The branch before a change of frequency keeps its own time. */
static void on_cbr(Decoder *decoder, const struct pt_event *event) {
    if (!event->has_tsc || decoder->pending == PENDING_NOTHING)
        take_time(decoder, event);
    else
        decoder->cbr_ns = MAX(decoder->cbr_ns, pt_timescale_ns(&decoder->flow->scale, event->tsc));
}

/* Where the pending branch went if it is a direct call or jump, or else 0. */
static uint64_t direct_target(Decoder *decoder) {
    if (decoder->pending != PENDING_CALL && decoder->pending != PENDING_JUMP)
        return 0;

    Instruction branch = code_view_instruction(&decoder->flow->code, decoder->site);
    return branch.kind == INSTRUCTION_CALL || branch.kind == INSTRUCTION_JUMP ? branch.target : 0;
}

static void run_to_branch(Decoder *decoder, uint64_t start) {
    static const Pending pending[] = {
        [INSTRUCTION_CONDITIONAL] = PENDING_CONDITIONAL,
        [INSTRUCTION_CALL] = PENDING_CALL,
        [INSTRUCTION_JUMP] = PENDING_JUMP,
        [INSTRUCTION_INDIRECT_CALL] = PENDING_CALL,
        [INSTRUCTION_INDIRECT_JUMP] = PENDING_JUMP,
        [INSTRUCTION_RETURN] = PENDING_RETURN,
        [INSTRUCTION_SYSCALL] = PENDING_FAR,
        [INSTRUCTION_STRANGE] = PENDING_NOTHING,
    };
    PtFlow *flow = decoder->flow;
    Instruction instruction = {INSTRUCTION_PLAIN, start};

    while (instruction.kind == INSTRUCTION_PLAIN) {
        decoder->site = instruction.next;
        instruction = code_view_instruction(&flow->code, decoder->site);
    }
    decoder->pending = pending[instruction.kind];
    if (flow->trace->options.inline_frames)
        pt_flow_run(flow, start, decoder->site);
}

/*
 * Where a TIP.PGD has no address, returns the target of the direct branch that left the filter, or
 * 0. In looking for it, libipt wrongly stops at any branch that ends a block, so this goes on.
 */
static uint64_t find_hidden_exit(Decoder *decoder) {
    const PtSettings *settings = &decoder->flow->manifest->pt;

    for (unsigned count = 0; count < MAX_BLOCKS_PER_PACKET; count++) {
        uint64_t target = direct_target(decoder);
        if (target == 0 || !pt_filter_passes(settings, target))
            return target;

        arrive(decoder, target);
        run_to_branch(decoder, target);
    }
    return 0;
}

/* An instruction took the thread into the kernel, or out of the address filter. */
static void on_disabled(Decoder *decoder, const struct pt_event *event) {
    PtFlow *flow = decoder->flow;
    uint64_t target = event->ip_suppressed ? find_hidden_exit(decoder) : event->variant.disabled.ip;
    bool far = decoder->pending == PENDING_FAR;
    bool comes_back = far || decoder->pending == PENDING_CALL;

    take_time(decoder, event);
    if (!far && target != 0)
        arrive(decoder, target);
    decoder->pending = PENDING_NOTHING;

    pt_flow_leave(flow, far ? ABSENCE_SYSCALL : ABSENCE_FILTERED,
                  comes_back ? code_view_next(&flow->code, decoder->site) : 0);
}

/* libipt does not tell where a branch just before the overflow went, so that is lost too. */
static void on_overflow(Decoder *decoder, const struct pt_event *event) {
    decoder->pending = PENDING_NOTHING;
    pt_flow_gap(decoder->flow, FLOW_GAP, 0, "the CPU dropped packets (overflow)");
    take_time(decoder, event);
    if (!event->ip_suppressed)
        pt_flow_resume(decoder->flow, event->variant.overflow.ip);
}

/* An interrupt if the kernel is traced too, and else an aborted transaction. */
static void on_async_branch(Decoder *decoder, const struct pt_event *event) {
    uint64_t from = event->variant.async_branch.from, to = event->variant.async_branch.to;

    arrive(decoder, from);
    take_time(decoder, event);
    if (event->ip_suppressed)
        return;

    if (address_is_kernel(to))
        pt_flow_interrupt(decoder->flow, from, to);
    else
        pt_flow_jump(decoder->flow, from, to);
}

static void on_event(Decoder *decoder, const struct pt_event *event) {
    PtFlow *flow = decoder->flow;

    /* From 2.1, a PSB repeats whether tracing is enabled as an event. Nothing has changed then. */
    if (event->status_update) {
        take_time(decoder, event);
        return;
    }

    switch (event->type) {
    case ptev_enabled:
        take_time(decoder, event);
        pt_flow_resume(flow, event->variant.enabled.ip);
        break;
    case ptev_disabled:
        on_disabled(decoder, event);
        break;
    case ptev_async_disabled:
        arrive(decoder, event->variant.async_disabled.at);
        take_time(decoder, event);
        pt_flow_leave(flow, absence_at(event->variant.async_disabled.at),
                      event->variant.async_disabled.at);
        break;
    case ptev_async_branch:
        on_async_branch(decoder, event);
        break;
    case ptev_overflow:
        on_overflow(decoder, event);
        break;
    case ptev_cbr:
        on_cbr(decoder, event);
        break;
    case ptev_stop:
        take_time(decoder, event);
        pt_flow_gap(flow, FLOW_GAP, 0, "tracing stopped at a stop filter");
        break;
    default:
        take_time(decoder, event);
    }
}

static bool ends_with_tnt(const uint8_t *at, const uint8_t *end) {
    bool tnt = false;

    while (at < end) {
        Packet packet = packet_read(at);

        if (packet.kind == PACKET_UNKNOWN)
            return false;
        if (packet.kind != PACKET_PAD)
            tnt = packet.kind == PACKET_TNT;
        at += packet.size;
    }
    return tnt;
}

/*
 * Version 2.1 reads a TNT packet as soon as the packet before is used up, and often gives its time
 * right then, which would charge a slow instruction to the wrong function. So always ask for that
 * time at once, and hold it for the first branch that uses the packet. Takes and yields libipt's
 * status.
 */
static int hold_tnt_time(Decoder *decoder, int status) {
    struct pt_event tick;

    if (!decoder->reads_ahead || status < 0)
        return status;

    const uint8_t *before = TAKE(decoder->position, read_position(decoder));
    if (!ends_with_tnt(before, decoder->position))
        return status;

    int after = pt_blk_event(decoder->blocks, &tick, sizeof(tick));
    if (after < 0) /* The time has not changed. */
        return status;
    decoder->tnt_tsc = tick.tsc;
    return after;
}

static void release_tnt_time(Decoder *decoder) {
    bool used = decoder->pending == PENDING_CONDITIONAL || decoder->pending == PENDING_RETURN;

    if (used && decoder->tnt_tsc != 0)
        advance_to(decoder->flow, TAKE(decoder->tnt_tsc, 0));
}

static int next_event(Decoder *decoder) {
    struct pt_event event = {.type = ptev_tick}; /* without a time, so it says nothing */

    /* An error may be about the event after, and leave this one good. */
    int status = pt_blk_event(decoder->blocks, &event, sizeof(event));
    on_event(decoder, &event);

    /* libipt caches blocks by address alone, so one damaged mode would spoil them for good. */
    if (event.type == ptev_exec_mode && event.variant.exec_mode.mode != ptem_64bit)
        return -pte_not_supported;
    return hold_tnt_time(decoder, status);
}

/*
 * libipt takes any return that meets an outcome for a compressed one, and goes to an old call. If
 * the CPU compressed none, only a wrong path leads there, and no TIP has given the target.
 *
 * `position` is from before the block at the target. Where that block ends, and so what libipt
 * reads for it and whether that fails, depends on what its cache holds.
 */
static bool is_false_return(Decoder *decoder, const uint8_t *position, uint64_t target) {
    return decoder->pending == PENDING_RETURN && !decoder->flow->manifest->pt.return_compression &&
           !recovery_skip_to_tip(&decoder->tips, position, target);
}

static int next_block(Decoder *decoder) {
    const uint8_t *position = read_position(decoder);
    struct pt_block block = {0};

    code_image_update(decoder->image);
    int status = pt_blk_next(decoder->blocks, &block, sizeof(block));
    if (is_false_return(decoder, position, block.ip)) {
        decoder->misled_at = position;
        return -pte_bad_retcomp;
    }

    /* Even with an error, the block tells where the last branch went. */
    arrive(decoder, block.ip);
    decoder->block = block.ip;
    if (block.ninsn > 0) {
        decoder->pending = pending_after(block.iclass);
        decoder->site = block.end_ip;
        if (decoder->flow->trace->options.inline_frames)
            pt_flow_run(decoder->flow, block.ip, block.end_ip);
    }
    if (status >= 0)
        release_tnt_time(decoder);
    return hold_tnt_time(decoder, status);
}

/* Decodes until something stops it, and yields that as a libipt error. */
static int decode_from(Decoder *decoder, size_t psb) {
    int status = pt_blk_sync_set(decoder->blocks, psb);
    size_t last_offset = 0;

    decoder->pending =
        status >= 0 && !(status & pts_ip_suppressed) ? PENDING_START : PENDING_NOTHING;
    decoder->position = read_position(decoder);
    decoder->tnt_tsc = 0;

    for (size_t count = 1; decoder->flow->result >= 0; count++) {
        while (status >= 0 && (status & pts_event_pending))
            status = next_event(decoder);
        if (status < 0)
            return status;

        /* Where a branch finds no packet left, 2.1 blames the code. */
        bool exhausted = status & pts_eos;
        status = next_block(decoder);
        if (status < 0)
            return exhausted && status == -pte_bad_query ? -pte_eos : status;

        if (unlikely(count % MAX_BLOCKS_PER_PACKET == 0)) {
            if (read_offset(decoder) == last_offset)
                return -pte_bad_query;
            last_offset = read_offset(decoder);
        }
    }
    return -pte_eos;
}

static void report_missing_code(PtFlow *flow, uint64_t address) {
    const Region *region = code_view_region(&flow->code, address);

    if (!region)
        pt_flow_gap(flow, FLOW_UNSEEN, address, "the thread ran code outside every known mapping");
    else
        pt_flow_gap(flow, FLOW_UNSEEN, address, "the code of %s is missing: %s", region->path,
                    region->missing ? region->missing : "its file is too short");
}

/* A wrong outcome shows only some branches later, so none since the last address can be trusted. */
static void report_mismatch(Decoder *decoder, const Recovery *recovery, const char *reason) {
    PtFlow *flow = decoder->flow;
    const Region *region = code_view_region(&flow->code, decoder->block);

    pt_flow_retract(flow, recovery->address, recovery->address_tsc);
    if (!region || !region->unverified) {
        pt_flow_gap(flow, FLOW_GAP, decoder->site, "the trace does not fit the code: %s", reason);
        return;
    }

    pt_flow_gap(flow, FLOW_GAP, decoder->site, "the trace does not fit the code of %s",
                region->path);
    if (mismatches_count(flow->mismatches, region->path) < 0)
        flow->result = -ENOMEM;
}

/* On Apollo Lake, a software interrupt's FUP has the address after it, which libipt refuses. */
static bool skip_to_late_fup(Decoder *decoder, Recovery *recovery) {
    return decoder->pending == PENDING_FAR &&
           recovery_skip_to_interrupt(recovery, read_position(decoder),
                                      code_view_next(&decoder->flow->code, decoder->site));
}

static void leave_at(PtFlow *flow, uint64_t tsc, Absence absence, uint64_t comeback) {
    advance_to(flow, tsc);
    pt_flow_leave(flow, absence, comeback);
}

/*
 * No packet after a gap has let decoding go on. They still tell when the thread stopped running,
 * and that can be long before the next PSB or the end of the recording.
 */
static void end_last_gap(PtFlow *flow, const Recovery *recovery) {
    bool to_kernel = recovery->last.address_format == ADDRESS_SUPPRESSED;

    if (recovery->last.kind == PACKET_UNKNOWN || flow->piece->next.address != 0)
        return;

    if (recovery->last.kind != PACKET_TIP_PGD)
        flow->events->gap_end_ns = pt_timescale_ns(&flow->scale, recovery->clock.tsc);
    else if (recovery->before_last.kind == PACKET_FUP)
        leave_at(flow, recovery->last_tsc, ABSENCE_INTERRUPT, 0);
    else
        leave_at(flow, recovery->last_tsc, to_kernel ? ABSENCE_SYSCALL : ABSENCE_FILTERED, 0);
}

static void report(Decoder *decoder, const Recovery *recovery, enum pt_error_code code) {
    PtFlow *flow = decoder->flow;

    if (code == pte_nomap)
        report_missing_code(flow, decoder->image->unreadable);
    else if (code == pte_retstack_empty && decoder->recovered &&
             flow->manifest->pt.return_compression)
        pt_flow_gap(flow, FLOW_UNSEEN, decoder->site, "a compressed return's call was not seen");
    else if (code == pte_not_supported)
        pt_flow_gap(flow, FLOW_GAP, 0, "the thread ran code that is not 64-bit");
    else if (code == pte_bad_opc || code == pte_bad_packet || code == pte_bad_context)
        pt_flow_gap(flow, FLOW_GAP, 0, "the trace is damaged: %s", pt_errstr(code));
    else
        report_mismatch(decoder, recovery, pt_errstr(code));
}

static struct pt_block_decoder *new_block_decoder(const PtFlow *flow, Bytes bytes) {
    struct pt_config config = pt_config_for(flow->manifest, bytes);

    config.flags.variant.block.end_on_call = true;
    config.flags.variant.block.end_on_jump = true;
    config.flags.variant.block.enable_tick_events = flow->timed;
    return pt_blk_alloc_decoder(&config);
}

void pt_libipt_decode(PtFlow *flow, CodeImage *image, Bytes packets) {
    const uint8_t *base = packets.data - PIECE_HEADROOM;
    Recovery recovery = recovery_begin(packets, &flow->manifest->pt);
    Decoder decoder = {flow, image,
                       new_block_decoder(flow, (Bytes){base, PIECE_HEADROOM + packets.size}),
                       .reads_ahead = flow->timed && pt_library_version().minor >= 1};

    if (!decoder.blocks) {
        flow->result = -ENOMEM;
        return;
    }
    pt_blk_set_image(decoder.blocks, image->image);
    recovery_mark_aimless_tip(recovery);

    for (const uint8_t *entry = packets.data; entry; decoder.recovered = true) {
        decoder.tips = recovery;

        int status = decode_from(&decoder, (size_t)(entry - base));
        if (status == -pte_eos)
            break;

        bool lost = !skip_to_late_fup(&decoder, &recovery);
        if (lost) {
            recovery_skip_to(&recovery, TAKE_PTR(decoder.misled_at) ?: read_position(&decoder));
            report(&decoder, &recovery, pt_errcode(status));
        } else {
            leave_at(flow, recovery.address_tsc, ABSENCE_SYSCALL, recovery.address);
        }

        entry = recovery_make_entry(&recovery, &flow->code);
        if (!entry && lost)
            end_last_gap(flow, &recovery);
    }
    pt_blk_free_decoder(decoder.blocks);
}
