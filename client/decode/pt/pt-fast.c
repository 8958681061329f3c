/*
 * The walk stands at the start of a block until a packet moves it on, since only the next packet
 * tells whether an interrupt came first. A direct branch has no packet, and gets the time of the
 * last one.
 *
 * Each function returns false to give the piece up. All are inlined, so that the Walk lives in
 * registers; nothing may take its address for long.
 */
#include "client/decode/pt/pt-fast.h"

#include "client/decode/pt/pt-config.h"

#define step static inline _always_inline_

enum {
    RETURN_STACK_DEPTH = 64, /* The CPU compresses no return to an older call. */
    RETURN_RING = 2 * RETURN_STACK_DEPTH,
    MAX_HEADER_EVENTS = 6, /* libipt can queue no more. */
    MAX_INSTRUCTIONS_TO_INTERRUPT = 1 << 12,
};

/* What the loop seldom needs, or needs in memory. */
typedef struct Context {
    PtFlow *flow;
    Graph *graph;
    PtClock clock;
    PtTimescale scale;
    uint64_t last_address;
    const FlowEvent *events_end;
    bool mode_pending; /* A MODE waits for its TIP.PGE. */
    uint64_t mode_ns;
    size_t oldest_return;
    Block *returns[RETURN_RING];
} Context;

typedef struct Walk {
    Context *context;
    const uint8_t *at;
    Block *block; /* NULL while tracing is off. */
    TntBits tnt;  /* Not empty between packets only if a TIP was deferred. */
    FlowEvent *event;
    uint64_t now_ns;
    size_t next_return;
} Walk;

step Packet next_packet(Walk *walk) {
    Packet packet = packet_read(walk->at);

    walk->at += packet.size;
    return packet;
}

step uint64_t clock_ns_of(const Context *context) {
    return pt_timescale_ns(&context->scale, context->clock.tsc);
}

step void take_time(Walk *walk) {
    uint64_t time_ns = clock_ns_of(walk->context);

    walk->now_ns = MAX(walk->now_ns, time_ns);
}

step uint64_t take_address(Walk *walk, Packet packet) {
    return walk->context->last_address = packet_address(packet, walk->context->last_address);
}

step bool emit(Walk *walk, FlowKind kind, uint64_t address, uint64_t from, const Symbol *symbol) {
    FlowEvent *event = walk->event++;

    event->time_ns = walk->now_ns;
    event->address = address;
    event->from = from;
    event->symbol = symbol;
    event->kind = kind;
    return likely(walk->event < walk->context->events_end);
}

step bool land(Walk *walk, FlowKind kind, uint64_t from, Block *block) {
    walk->block = block;
    return emit(walk, kind, block->start, from, block->symbol);
}

step bool leave(Walk *walk, Absence absence, uint64_t comeback) {
    walk->block = NULL;
    take_time(walk);
    return emit(walk, FLOW_LEAVE, 0, comeback, walk->context->flow->absences[absence]);
}

/* A direct call of the next instruction only fetches its address, and is not expected to return. */
step void push_return(Walk *walk, Block *after, bool returns) {
    Context *context = walk->context;

    context->returns[walk->next_return % RETURN_RING] = after;
    walk->next_return += returns;
    if (unlikely(walk->next_return - context->oldest_return > RETURN_STACK_DEPTH))
        context->oldest_return++;
}

step bool call(Walk *walk, Block *target, Block *after, bool returns) {
    push_return(walk, after, returns);
    return land(walk, FLOW_CALL, after->start, target);
}

step bool needs_no_packet(const Block *block) {
    return block->kind >= BLOCK_CALL && block->kind <= BLOCK_UNREAD;
}

step bool pass_block(Walk *walk) {
    Block *block = walk->block;

    if (block->kind == BLOCK_CALL)
        return call(walk, block->next[1], block->next[0], block->next[1] != block->next[0]);
    if (block->kind == BLOCK_JUMP)
        return land(walk, FLOW_JUMP, block->end, block->next[1]);
    graph_read(walk->context->graph, block);
    return true;
}

/* Goes on to the first block that ends in a branch for which there is a packet. */
step bool pass_direct_branches(Walk *walk) {
    while (needs_no_packet(walk->block))
        if (!pass_block(walk))
            return false;
    return true;
}

step bool take_outcome(Walk *walk) {
    return TAKE(walk->tnt, walk->tnt << 1) >> 63;
}

step bool is_indirect(const Block *block) {
    return block->kind == BLOCK_INDIRECT_CALL || block->kind == BLOCK_INDIRECT_JUMP;
}

step bool take_compressed_return(Walk *walk) {
    Context *context = walk->context;

    return likely(context->clock.settings->return_compression && take_outcome(walk) &&
                  walk->next_return > context->oldest_return) &&
           land(walk, FLOW_RETURN, walk->block->end,
                context->returns[--walk->next_return % RETURN_RING]);
}

/* Uses up the outcomes, or stops at an indirect branch whose TIP comes after them. */
step bool follow_outcomes(Walk *walk) {
    do {
        Block *block = walk->block;

        if (likely(block->kind == BLOCK_CONDITIONAL)) {
            walk->block = block->next[take_outcome(walk)];
        } else if (block->kind == BLOCK_RETURN) {
            if (!take_compressed_return(walk))
                return false;
        } else if (likely(needs_no_packet(block))) {
            if (!pass_block(walk))
                return false;
        } else if (block->kind != BLOCK_CONDITIONAL_JUMP) {
            return is_indirect(block);
        } else if (!take_outcome(walk)) {
            walk->block = block->next[0];
        } else if (!land(walk, FLOW_JUMP, block->end, block->next[1])) {
            return false;
        }
    } while (walk->tnt != TNT_EMPTY);
    return true;
}

step bool on_tnt(Walk *walk, TntBits outcomes) {
    if (unlikely(!walk->block || walk->tnt != TNT_EMPTY || !pass_direct_branches(walk)))
        return false;

    walk->tnt = outcomes;
    take_time(walk);

    /* A CPU defers a TIP only behind outcomes that are already waiting. */
    return likely(!is_indirect(walk->block)) && follow_outcomes(walk);
}

step bool take_branch_to(Walk *walk, Block *target) {
    Block *block = walk->block;

    switch (block->kind) {
    case BLOCK_RETURN: /* As libipt does, and unlike perf, this leaves the return stack alone. */
        return land(walk, FLOW_RETURN, block->end, target);
    case BLOCK_INDIRECT_CALL:
        return call(walk, target, block->next[0], true);
    case BLOCK_INDIRECT_JUMP:
        walk->block = target;
        return target->symbol == block->end_symbol || land(walk, FLOW_JUMP, block->end, target);
    default:
        return false;
    }
}

step bool on_tip(Walk *walk, Packet packet) {
    if (unlikely(!walk->block || packet.address_format == ADDRESS_SUPPRESSED ||
                 !pass_direct_branches(walk)))
        return false;

    /* The link that such a block has no use for remembers where it went last. */
    uint64_t address = take_address(walk, packet);
    Block **target = &walk->block->next[1];
    if (!*target || (*target)->start != address) {
        if (walk->block->kind == BLOCK_CONDITIONAL || walk->block->kind == BLOCK_CONDITIONAL_JUMP)
            return false;
        *target = graph_block_at(walk->context->graph, address);
    }

    /* The versions of libipt differ on whether a deferred TIP has a time of its own. */
    if (unlikely(walk->tnt != TNT_EMPTY) && clock_ns_of(walk->context) > walk->now_ns)
        return false;

    take_time(walk);
    return likely(*target && take_branch_to(walk, *target)) &&
           (likely(walk->tnt == TNT_EMPTY) || follow_outcomes(walk));
}

step bool start_at(Walk *walk, uint64_t address) {
    Block *block = graph_block_at(walk->context->graph, address);

    return block && land(walk, FLOW_RESUME, 0, block);
}

step bool on_enable(Walk *walk, Packet packet) {
    Context *context = walk->context;

    take_time(walk);
    if (TAKE(context->mode_pending, false) && context->mode_ns > walk->now_ns)
        return false;
    return !walk->block && packet.address_format != ADDRESS_SUPPRESSED &&
           start_at(walk, take_address(walk, packet));
}

/* By erratum SKL014, a direct branch out of the filter may leave its target out of the TIP.PGD. */
static bool hides_exit(const PtFlow *flow, uint64_t target) {
    return flow->hides_filter_exits && !pt_filter_passes(&flow->manifest->pt, target);
}

/*
 * Whether tracing ends before the block's last instruction, as where a filter covers part of a
 * function. `exit` is the address in the TIP.PGD, or 0.
 */
static bool exits_midway(PtFlow *flow, const Block *block, uint64_t exit) {
    if (exit == 0 ? block->straight || !flow->hides_filter_exits
                  : block->straight && (exit < block->start || exit > block->end))
        return false;

    for (uint64_t address = block->start; address != exit;) {
        if (address == block->end)
            return false;

        Instruction instruction = code_view_instruction(&flow->code, address);
        bool jumps = instruction.kind == INSTRUCTION_JUMP;

        address = jumps ? instruction.target : instruction.next;
        if (jumps && exit == 0 && hides_exit(flow, address))
            break;
    }
    return true;
}

/* The block's last instruction has left the filter for `exit`, which is 0 if nobody says where. */
step bool take_exit(Walk *walk, uint64_t exit) {
    Context *context = walk->context;
    Block *block = walk->block;
    Block *target = exit ? graph_block_at(context->graph, exit) : NULL;

    if (exit && !target)
        return false;

    take_time(walk);
    if (block->kind == BLOCK_CALL || block->kind == BLOCK_INDIRECT_CALL) {
        uint64_t comeback = block->next[0]->start;

        push_return(walk, block->next[0], block->kind != BLOCK_CALL || exit != comeback);
        return (!target || land(walk, FLOW_CALL, comeback, target)) &&
               leave(walk, ABSENCE_FILTERED, comeback);
    }

    bool returns = block->kind == BLOCK_RETURN;
    bool shows =
        target && (returns || (target->symbol != block->end_symbol && target != block->next[0]));
    return (!shows || land(walk, returns ? FLOW_RETURN : FLOW_JUMP, block->end, target)) &&
           leave(walk, ABSENCE_FILTERED, 0);
}

/* Tracing ends at the packet's address, or else at the first branch that would need a packet. */
step bool on_disable(Walk *walk, Packet packet) {
    PtFlow *flow = walk->context->flow;
    bool suppressed = packet.address_format == ADDRESS_SUPPRESSED;
    uint64_t exit = suppressed ? 0 : take_address(walk, packet);

    if (!walk->block || (!suppressed && exit == 0))
        return false;

    do {
        Block *block = walk->block;

        if (block->kind == BLOCK_UNREAD)
            graph_read(walk->context->graph, block);
        if (block->kind == BLOCK_STRANGE)
            return false;
        if (exits_midway(flow, block, exit))
            return leave(walk, ABSENCE_FILTERED, 0);
        if (block->kind == BLOCK_SYSCALL)
            return leave(walk, ABSENCE_SYSCALL, block->next[0]->start);
        if (!needs_no_packet(block))
            return take_exit(walk, exit);

        uint64_t target = block->next[1]->start;
        if (suppressed ? hides_exit(flow, target) : target == exit)
            return take_exit(walk, target);
    } while (pass_block(walk));
    return false;
}

/* An interrupt can strike inside a block, so this goes an instruction at a time. */
step bool run_to(Walk *walk, uint64_t stop) {
    Graph *graph = walk->context->graph;
    uint64_t address = walk->block->start;

    for (unsigned count = 0; address != stop; count++) {
        Instruction instruction = code_view_instruction(graph->code, address);
        bool direct = instruction.kind == INSTRUCTION_CALL || instruction.kind == INSTRUCTION_JUMP;

        if (count == MAX_INSTRUCTIONS_TO_INTERRUPT ||
            (!direct && instruction.kind != INSTRUCTION_PLAIN))
            return false;

        if (direct) {
            Block *branch = graph_block_at(graph, address);
            if (!branch)
                return false;

            /* A jump within the function is no block's end. */
            if (branch->kind == BLOCK_UNREAD)
                graph_read(graph, branch);
            walk->block = branch;
            if (branch->kind == BLOCK_STRANGE || (branch->end == address && !pass_block(walk)))
                return false;
        }
        address = direct ? instruction.target : instruction.next;
    }
    return true;
}

step bool is_timing(Packet packet) {
    return packet.kind == PACKET_PAD || packet.kind == PACKET_CYC || packet.kind == PACKET_MTC ||
           packet.kind == PACKET_TSC || packet.kind == PACKET_TMA;
}

step bool on_interrupt(Walk *walk, Packet packet, const uint8_t *end) {
    if (!walk->block || packet.address_format == ADDRESS_SUPPRESSED)
        return false;

    uint64_t address = take_address(walk, packet);
    if (!run_to(walk, address) || !leave(walk, absence_at(address), address))
        return false;

    while (walk->at < end && is_timing(packet = next_packet(walk)))
        if (!pt_clock_take(&walk->context->clock, packet, false))
            return false;
    return packet.kind == PACKET_TIP_PGD && packet.address_format == ADDRESS_SUPPRESSED;
}

step bool on_rare_packet(Walk *walk, Packet packet, const uint8_t *end) {
    Context *context = walk->context;

    if (is_timing(packet))
        return pt_clock_take(&context->clock, packet, false);
    if (walk->tnt != TNT_EMPTY)
        return false;

    switch (packet.kind) {
    case PACKET_TIP_PGE:
        return on_enable(walk, packet);
    case PACKET_TIP_PGD:
        if (!on_disable(walk, packet))
            return false;

        /* libipt may have missed calls on the way, so only it knows where an older return goes. */
        if (context->flow->hides_filter_exits)
            context->oldest_return = walk->next_return;
        return true;
    case PACKET_FUP:
        return on_interrupt(walk, packet, end);
    case PACKET_MODE_EXEC:
        context->mode_ns = clock_ns_of(context);
        return !walk->block && packet.value && !TAKE(context->mode_pending, true);
    case PACKET_MODE_TSX:
        take_time(walk);
        return !walk->block;
    case PACKET_CBR:
        take_time(walk);
        return pt_clock_take(&context->clock, packet, false);
    default:
        return false;
    }
}

/* By erratum BDM70, a header just before a TIP.PGE can hold a FUP, as if tracing were on. */
static bool enabling_follows(const uint8_t *at, const uint8_t *end) {
    Packet packet = {PACKET_PAD};

    for (; at < end && !packet_tells_flow(packet); at += packet.size)
        packet = packet_read(at);
    return packet.kind == PACKET_TIP_PGE && at <= end;
}

step bool read_header(Walk *walk, const uint8_t *end) {
    Context *context = walk->context;
    unsigned events = 0;

    while (walk->at < end && events <= MAX_HEADER_EVENTS) {
        Packet packet = next_packet(walk);

        if (packet.kind == PACKET_PSBEND) {
            take_time(walk);
            return (context->clock.state != CLOCK_UNSET || !context->flow->timed) &&
                   (context->last_address == 0 || start_at(walk, context->last_address));
        }

        if (packet.kind == PACKET_FUP && context->last_address == 0 &&
            (enabling_follows(walk->at, end) || take_address(walk, packet)))
            continue;

        bool status = packet.kind == PACKET_CBR || packet.kind == PACKET_CONTEXT ||
                      (packet.kind == PACKET_MODE_EXEC && packet.value) ||
                      (packet.kind == PACKET_MODE_TSX && !packet.value);
        if (!(status || is_timing(packet)) || !pt_clock_take(&context->clock, packet, true))
            return false;
        events += status;
    }
    return false;
}

step bool read_body(Walk *walk, const uint8_t *end) {
    for (bool understood = true; likely(understood);) {
        if (walk->at >= end)
            return walk->at == end && walk->tnt == TNT_EMPTY;

        Packet packet = next_packet(walk);
        if (packet.kind == PACKET_CYC) {
            /* It nearly always times the packet after it, which the branch predictor should know.
             */
            pt_clock_count_cycles(&walk->context->clock, packet.value);
            packet = walk->at < end ? next_packet(walk) : (Packet){PACKET_PAD};
        }

        if (likely(packet.kind == PACKET_TNT))
            understood = on_tnt(walk, packet.value);
        else if (packet.kind == PACKET_TIP)
            understood = on_tip(walk, packet);
        else
            understood = on_rare_packet(walk, packet, end);
    }
    return false;
}

bool pt_fast_decode(PtFlow *flow, Graph *graph, Bytes packets) {
    const PtSettings *settings = &flow->manifest->pt;
    const uint8_t *end = packets.data + packets.size;
    FlowEvent *events = flow->events->items;
    Context context = {
        flow, graph, {.settings = settings}, flow->scale, .events_end = events + PIECE_MAX_EVENTS};
    Walk walk = {&context, packets.data + PSB_BYTES, NULL, TNT_EMPTY, events, flow->now_ns};

    if (graph_prepare(graph, &flow->code) < 0 || !read_header(&walk, end) || !read_body(&walk, end))
        return false;

    /* Where a stream stops short, the code is still certain as far as it needs no packet. */
    if (walk.block && (!pass_direct_branches(&walk) || walk.block->kind == BLOCK_STRANGE))
        return false;

    if (walk.now_ns >= flow->code.next_change_ns)
        return false;

    flow->events->count = (size_t)(walk.event - events);
    return true;
}
