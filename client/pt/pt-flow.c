#include "client/pt/pt-flow.h"

#include <stdarg.h>

#include "client/pt/pt-stream.h"

int pt_flow_new(Trace *trace, const TraceThread *thread, bool timed, uint64_t start_ns,
                FlowSink *sink, PtFlow **ret, Error *error) {
    static const char *const states[N_ABSENCES] = {
        [ABSENCE_SYSCALL] = STATE_SYSCALL,
        [ABSENCE_INTERRUPT] = STATE_INTERRUPT,
        [ABSENCE_FILTERED] = STATE_FILTERED,
    };
    _cleanup_free_ PtFlow *flow = calloc(1, sizeof(*flow));
    if (!flow)
        return error_oom(error);

    for (size_t i = 0; i < N_ABSENCES; i++) {
        flow->absences[i] = symbol_pool_state(trace->symbols, states[i]);
        if (!flow->absences[i])
            return error_oom(error);
    }

    flow->trace = trace;
    flow->thread = thread;
    flow->timed = timed;
    flow->now_ns = timed ? start_ns : 0;
    flow->writer.sink = sink;
    flow->writer.error = error;

    /* A ring holds the recent past, so without time the newest mappings are the best guess. */
    code_view_init(&flow->code, thread->space, timed ? start_ns : UINT64_MAX - 1);
    *ret = TAKE_PTR(flow);
    return 0;
}

void pt_flow_set_tsc(PtFlow *flow, uint64_t tsc) {
    uint64_t time_ns = pt_stream_time_ns(&flow->trace->manifest, tsc);
    unsigned generation = flow->code.generation;

    /* Cycle counts can overshoot the next timestamp. */
    if (!flow->timed || time_ns <= flow->now_ns)
        return;

    flow->now_ns = time_ns;
    code_view_advance(&flow->code, time_ns);
    if (flow->code.generation != generation)
        flow->function = (SymbolSpan){0};
}

static void fail_without_memory(PtFlow *flow) {
    if (flow->writer.result >= 0)
        flow->writer.result = error_oom(flow->writer.error);
}

static uint64_t stamp(PtFlow *flow) {
    return flow->timed ? flow->now_ns : ++flow->now_ns;
}

static void land(PtFlow *flow, FlowKind kind, uint64_t from, uint64_t address) {
    const SymbolSpan *span = code_view_symbol(&flow->code, address);

    if (unlikely(!span->symbol))
        fail_without_memory(flow);
    flow->function = *span;
    flow_emit(&flow->writer, (FlowEvent){stamp(flow), address, from, {span->symbol}, kind});
}

void pt_flow_call(PtFlow *flow, uint64_t site, uint64_t target) {
    land(flow, FLOW_CALL, code_view_next(&flow->code, site), target);
}

void pt_flow_return(PtFlow *flow, uint64_t site, uint64_t target) {
    land(flow, FLOW_RETURN, site, target);
}

void pt_flow_jump(PtFlow *flow, uint64_t site, uint64_t target) {
    if (likely(target >= flow->function.start && target < flow->function.end))
        return;

    flow->function = *code_view_symbol(&flow->code, target);
    if (flow->function.symbol != code_view_symbol(&flow->code, site)->symbol)
        land(flow, FLOW_JUMP, site, target);
}

void pt_flow_leave(PtFlow *flow, Absence absence, uint64_t comeback) {
    flow->away = true;
    flow->left_ns = flow->now_ns;
    flow->comeback = comeback;
    flow_emit(&flow->writer, (FlowEvent){stamp(flow), .kind = FLOW_LEAVE, .from = comeback,
                                         .symbol = flow->absences[absence]});
}

static bool slept_through(const TraceThread *thread, const ManifestGap *pause) {
    ARRAY_FOREACH(off, &thread->off_cpu)
        if (off->from_ns <= pause->from_ns && off->to_ns >= pause->to_ns)
            return true;
    return false;
}

/*
 * In the packets, a pause looks like any other absence, and its times are a little wider than the
 * truth. It is the absence that spans its middle, or any other that it touches and that ends in
 * the wrong place.
 */
static bool absence_hides(const PtFlow *flow, const ManifestGap *pause, bool wrong_place) {
    uint64_t middle_ns = pause->from_ns + (pause->to_ns - pause->from_ns) / 2;

    if (!flow->timed || flow->left_ns > middle_ns || flow->now_ns < middle_ns)
        return wrong_place;
    return !slept_through(flow->thread, pause);
}

/* Emits a gap if the absence that ends now was, or held, a pause. */
static void mark_pause(PtFlow *flow, bool wrong_place) {
    for (size_t i = flow->next_gap; flow->away && i < flow->thread->gaps.count; i++) {
        const ManifestGap *gap = flow->thread->gaps.items[i];

        if (flow->timed && gap->from_ns > flow->now_ns)
            break;

        if (gap->kind != GAP_PT_PAUSED || (flow->timed && gap->to_ns < flow->left_ns)) {
            flow->next_gap += i == flow->next_gap;
        } else if (absence_hides(flow, gap, wrong_place)) {
            uint64_t time_ns = flow->timed ? MAX(gap->from_ns, flow->left_ns) : stamp(flow);

            flow_emit(&flow->writer, (FlowEvent){time_ns, .kind = FLOW_GAP, .cause = gap->cause});
            break;
        }
    }
    flow->away = false;
}

void pt_flow_resume(PtFlow *flow, uint64_t address) {
    mark_pause(flow, address != flow->comeback);
    land(flow, FLOW_RESUME, 0, address);
}

void pt_flow_gap(PtFlow *flow, uint64_t address, const char *format, ...) {
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    /* The pool keeps one copy of each text for as long as the trace lives. */
    const Symbol *interned = symbol_pool_state(flow->trace->symbols, text);
    if (!interned) {
        fail_without_memory(flow);
        return;
    }
    flow->away = false;
    flow_emit(&flow->writer, (FlowEvent){stamp(flow), .kind = FLOW_GAP, .address = address,
                                         .cause = interned->name});
}

int pt_flow_end(PtFlow *flow) {
    /* No packet since it left means that the thread has not come back. */
    if (flow->timed && flow->away)
        flow->now_ns = MAX(flow->now_ns, flow->thread->info->end_ns);
    mark_pause(flow, false);
    flow_emit(&flow->writer, (FlowEvent){stamp(flow), .kind = FLOW_END});
    return flow_flush(&flow->writer);
}
