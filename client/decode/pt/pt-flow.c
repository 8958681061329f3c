#include "client/decode/pt/pt-flow.h"

#include <stdarg.h>

#include "client/decode/pt/pt-config.h"

int pt_flow_init(PtFlow *flow, Trace *trace, const Manifest *manifest, bool timed,
                 Mismatches *mismatches) {
    static const char *const states[N_ABSENCES] = {
        [ABSENCE_SYSCALL] = STATE_SYSCALL,
        [ABSENCE_INTERRUPT] = STATE_INTERRUPT,
        [ABSENCE_FILTERED] = STATE_FILTERED,
    };

    flow->trace = trace;
    flow->manifest = manifest;
    flow->timed = timed;
    flow->mismatches = mismatches;
    flow->scale = timed ? pt_timescale_of(manifest) : (PtTimescale){0};
    for (size_t i = 0; i < N_ABSENCES; i++) {
        flow->absences[i] = symbol_pool_state(trace->symbols, states[i]);
        if (!flow->absences[i])
            return -ENOMEM;
    }
    return 0;
}

void pt_flow_begin(PtFlow *flow, AddressSpace *space, const Piece *piece, PieceEvents *events,
                   PieceSpill *spill) {
    const Manifest *manifest = flow->manifest;

    flow->now_ns = piece->header.has_tsc ? pt_timescale_ns(&flow->scale, piece->header.tsc) : 0;
    flow->hides_filter_exits =
        manifest->pt.filters.count > 0 && (bool)pt_config_for(manifest, piece->bytes).errata.skl014;
    flow->piece = piece;
    flow->events = events;
    flow->spill = spill;
    flow->result = 0;
    events->count = 0;
    events->gap_end_ns = 0;

    /* A ring holds the recent past, so without time the newest mappings are the best guess. */
    code_view_seek(&flow->code, space, flow->timed ? flow->now_ns : UINT64_MAX - 1);
}

void pt_flow_advance(PtFlow *flow, uint64_t time_ns) {
    /* Cycle counts can overshoot the next timestamp. */
    flow->now_ns = MAX(flow->now_ns, time_ns);
    if (unlikely(flow->now_ns >= flow->code.next_change_ns))
        code_view_seek(&flow->code, flow->code.space, flow->now_ns);
}

static void make_room(PtFlow *flow) {
    enum { SPILT = PIECE_MAX_EVENTS - PIECE_SUSPECT_EVENTS };
    FlowEvent *events = flow->events->items;

    if (flow->result >= 0)
        flow->result = flow->spill ? flow->spill->write(flow->spill, events, SPILT) : -E2BIG;
    memmove(events, events + SPILT, PIECE_SUSPECT_EVENTS * sizeof(*events));
    flow->events->count = PIECE_SUSPECT_EVENTS;
}

static void emit(PtFlow *flow, FlowEvent event) {
    if (unlikely(flow->events->count == PIECE_MAX_EVENTS))
        make_room(flow);
    event.time_ns = flow->now_ns;
    flow->events->items[flow->events->count++] = event;
}

static void land(PtFlow *flow, FlowKind kind, uint64_t from, uint64_t address) {
    const Symbol *symbol = code_view_symbol(&flow->code, address)->symbol;

    if (unlikely(!symbol))
        flow->result = -ENOMEM;
    emit(flow, (FlowEvent){.kind = kind, .address = address, .from = from, .symbol = symbol});
}

void pt_flow_call(PtFlow *flow, uint64_t site, uint64_t target) {
    land(flow, FLOW_CALL, code_view_next(&flow->code, site), target);
}

void pt_flow_return(PtFlow *flow, uint64_t site, uint64_t target) {
    land(flow, FLOW_RETURN, site, target);
}

static bool leaves_function(PtFlow *flow, uint64_t site, uint64_t target) {
    SymbolSpan span = *code_view_symbol(&flow->code, site);

    return (target < span.start || target >= span.end) &&
           code_view_symbol(&flow->code, target)->symbol != span.symbol;
}

void pt_flow_jump(PtFlow *flow, uint64_t site, uint64_t target) {
    if (leaves_function(flow, site, target))
        land(flow, FLOW_JUMP, site, target);
}

void pt_flow_conditional(PtFlow *flow, uint64_t site, uint64_t target) {
    if (leaves_function(flow, site, target) && target != code_view_next(&flow->code, site))
        land(flow, FLOW_JUMP, site, target);
}

void pt_flow_interrupt(PtFlow *flow, uint64_t comeback, uint64_t handler) {
    land(flow, FLOW_CALL, comeback, handler);
}

void pt_flow_run(PtFlow *flow, uint64_t first, uint64_t last) {
    land(flow, FLOW_RUN, last, first);
}

void pt_flow_leave(PtFlow *flow, Absence absence, uint64_t comeback) {
    emit(flow,
         (FlowEvent){.kind = FLOW_LEAVE, .from = comeback, .symbol = flow->absences[absence]});
}

void pt_flow_resume(PtFlow *flow, uint64_t address) {
    land(flow, FLOW_RESUME, 0, address);
}

void pt_flow_gap(PtFlow *flow, FlowKind kind, uint64_t address, const char *format, ...) {
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    /* The pool keeps one copy of each text for as long as the trace lives. */
    const Symbol *interned = symbol_pool_state(flow->trace->symbols, text);
    if (interned)
        emit(flow, (FlowEvent){.kind = kind, .address = address, .cause = interned->name});
    else
        flow->result = -ENOMEM;
}

static bool rests_on_tnt(const FlowEvent *event, uint64_t address, uint64_t time_ns) {
    bool branch =
        event->kind == FLOW_CALL || event->kind == FLOW_RETURN || event->kind == FLOW_JUMP;

    return event->time_ns >= time_ns &&
           (event->kind == FLOW_RUN || (branch && event->address != address));
}

void pt_flow_retract(PtFlow *flow, uint64_t address, uint64_t tsc) {
    PieceEvents *events = flow->events;
    size_t fewest = events->count - MIN(events->count, (size_t)PIECE_SUSPECT_EVENTS);
    uint64_t time_ns = pt_timescale_ns(&flow->scale, tsc);

    while (events->count > fewest &&
           rests_on_tnt(&events->items[events->count - 1], address, time_ns))
        events->count--;
}
