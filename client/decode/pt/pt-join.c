#include "client/decode/pt/pt-join.h"

static void deliver(Join *join, const FlowEvent *events, size_t count) {
    for (size_t done = 0; done < count && join->result >= 0; done += FLOW_BATCH_EVENTS)
        join->result = join->sink->write(join->sink, events + done,
                                         MIN(count - done, (size_t)FLOW_BATCH_EVENTS), join->error);
}

/* Without a clock, times count events. */
static uint64_t stamp(Join *join) {
    return join->flow->timed ? join->now_ns : ++join->now_ns;
}

void join_add_gap(Join *join, const char *cause) {
    deliver(join, &(FlowEvent){stamp(join), .kind = FLOW_GAP, .cause = cause}, 1);
    join->leave = (FlowEvent){0};
    join->running = false;
    join->away = true;
}

void join_begin_away(Join *join, const Symbol *state) {
    deliver(join, &(FlowEvent){stamp(join), .symbol = state, .kind = FLOW_LEAVE}, 1);
    join->away = true;
}

static bool slept_through(const TraceThread *thread, const ManifestGap *pause) {
    size_t n = ARRAY_COUNT_UP_TO(&thread->off_cpu, from_ns, pause->from_ns);

    return n > 0 && thread->off_cpu.items[n - 1].state != OFF_CPU_UNKNOWN &&
           thread->off_cpu.items[n - 1].to_ns >= pause->to_ns;
}

/*
 * In the packets, a pause looks like any other absence, and its times are a little wider than the
 * truth. It is the absence that spans its middle, or any other that it touches and that ends in
 * the wrong place.
 */
static bool absence_hides(const Join *join, const ManifestGap *pause, const FlowEvent *next) {
    uint64_t middle_ns = pause->from_ns + (pause->to_ns - pause->from_ns) / 2;

    if (!join->flow->timed || join->leave.time_ns > middle_ns || next->time_ns < middle_ns)
        return next->kind == FLOW_RESUME && next->address != join->leave.from;
    return !slept_through(join->thread, pause);
}

/* The pause that the absence before `next` was, or held. */
static const ManifestGap *find_pause(Join *join, const FlowEvent *next) {
    bool timed = join->flow->timed;

    for (size_t i = join->next_gap; i < join->thread->gaps.count; i++) {
        const ManifestGap *gap = join->thread->gaps.items[i];

        if (timed && gap->from_ns > next->time_ns)
            break;
        if (gap->kind != GAP_PT_PAUSED || (timed && gap->to_ns < join->leave.time_ns))
            join->next_gap += i == join->next_gap;
        else if (absence_hides(join, gap, next))
            return gap;
    }
    return NULL;
}

static void deliver_with_pauses(Join *join, const FlowEvent *events, size_t count) {
    size_t done = 0;

    for (size_t i = 0; i < count && join->next_gap < join->thread->gaps.count; i++) {
        const FlowEvent *event = &events[i];
        bool ends_absence = join->leave.kind == FLOW_LEAVE &&
                            (event->kind == FLOW_RESUME || event->kind == FLOW_END);
        const ManifestGap *pause = ends_absence ? find_pause(join, event) : NULL;

        if (pause) {
            uint64_t time_ns = MAX(join->flow->timed ? pause->from_ns : 0, join->leave.time_ns);

            deliver(join, events + done, i - done);
            deliver(join, &(FlowEvent){time_ns, .kind = FLOW_GAP, .cause = pause->cause}, 1);
            done = i;
        }
        if (unlikely(event->kind == FLOW_LEAVE || join->leave.kind == FLOW_LEAVE))
            join->leave = *event;
    }
    deliver(join, events + done, count - done);
}

/* A piece's times ascend, so only its ends can be out of order. A damaged one harms no other. */
static void settle_times(Join *join, FlowEvent *events, size_t count) {
    if (!join->flow->timed) {
        for (size_t i = 0; i < count; i++)
            events[i].time_ns = stamp(join);
        return;
    }

    for (size_t i = count; i > 0 && events[i - 1].time_ns > join->limit_ns; i--)
        events[i - 1].time_ns = join->limit_ns;
    for (size_t i = 0; i < count && events[i].time_ns < join->now_ns; i++)
        events[i].time_ns = join->now_ns;
    join->now_ns = events[count - 1].time_ns;
}

static bool is_gap(const FlowEvent *event) {
    return event->kind == FLOW_GAP || event->kind == FLOW_UNSEEN;
}

static int write_events(PieceSpill *spill, FlowEvent *events, size_t count) {
    Join *join = CONTAINER_OF(spill, Join, spill);

    if (count > 0 && join->seam == SEAM_BROKEN && !is_gap(events))
        join_add_gap(join, "the trace breaks off");

    size_t skipped =
        count > 0 && TAKE(join->seam, SEAM_NONE) == SEAM_SMOOTH && events->kind == FLOW_RESUME;
    if (count > skipped) {
        const FlowEvent *last = &events[count - 1];

        settle_times(join, events + skipped, count - skipped);
        deliver_with_pauses(join, events + skipped, count - skipped);
        join->away = last->kind == FLOW_LEAVE || is_gap(last);
        join->running = !join->away;
    }
    return join->result;
}

void join_init(Join *join, const TraceThread *thread, const PtFlow *flow, uint64_t start_ns,
               FlowSink *sink, Error *error) {
    *join = (Join){{write_events}, thread, flow, sink, error, .now_ns = flow->timed ? start_ns : 0};
}

void join_begin_piece(Join *join, const Piece *piece) {
    join->limit_ns =
        piece->next.has_tsc ? pt_timescale_ns(&join->flow->scale, piece->next.tsc) : UINT64_MAX;
}

/* The interrupt which pt_piece_prepare() made up. */
static bool is_seam(const FlowEvent *event, const Piece *piece) {
    return event->kind == FLOW_LEAVE && piece->next.address != 0 &&
           event->from == piece->next.address;
}

int join_end_piece(Join *join, const Piece *piece, PieceEvents *events) {
    bool smooth = events->count > 0 && is_seam(&events->items[events->count - 1], piece);

    write_events(&join->spill, events->items, events->count - smooth);
    join->gap_end_ns = events->gap_end_ns;
    if (smooth)
        join->seam = SEAM_SMOOTH;
    else if (join->running && !piece->last)
        join->seam = SEAM_BROKEN;
    return join->result;
}

int join_finish(Join *join) {
    FlowEvent end = {stamp(join), .kind = FLOW_END};

    /* An absence or a gap that nothing has ended lasts as long as the thread. */
    uint64_t end_ns = MIN(join->gap_end_ns ?: UINT64_MAX, join->thread->info->end_ns);
    if (join->flow->timed && join->away)
        end.time_ns = MAX(end.time_ns, end_ns);
    deliver_with_pauses(join, &end, 1);
    return join->result;
}
