#include "client/export/page/data.h"
#include "client/export/page/markup.h"
#include "client/export/processes.h"
#include "client/report/by-symbol.h"
#include "client/report/text.h"

enum { PIECE_KINDS = PIECE_BLEND_REST + 1, SENTENCE_COLUMNS = 200 };

/* Stacks and names get their numbers when a piece first needs them, so the page has no others. */
typedef struct Writer {
    Document document;
    const Report *report;
    const Sketch *sketch;
    TimeWindow span; /* The page's times count from its start. */
    json_object *names, *stacks;
    uint32_t name_count, stack_count;
    ARRAY(uint32_t) name_numbers; /* By symbol. Both count from 1. */
    uint32_t *stack_numbers;      /* By a node's id. */
} Writer;

static void writer_clear(Writer *writer) {
    array_clear(&writer->name_numbers);
    free(writer->stack_numbers);
}

static uint32_t name_index(Writer *writer, const Symbol *symbol) {
    uint32_t *number = BY_SYMBOL(&writer->name_numbers, symbol);

    if (!number) {
        writer->document.out_of_memory = true;
        return 0;
    }
    if (*number == 0) {
        *number = ++writer->name_count;
        add_shown_name(&writer->document, writer->names, NULL, symbol->name);
    }
    return *number - 1;
}

/* The sketch limits the depth of this recursion. */
static uint32_t stack_number(Writer *writer, const StackNode *stack) {
    if (!stack)
        return 0;

    uint32_t *number = &writer->stack_numbers[stack->id];
    if (*number == 0) {
        uint32_t caller = stack_number(writer, stack->key.caller);

        *number = ++writer->stack_count;
        add_number(&writer->document, writer->stacks, NULL, caller);
        add_number(&writer->document, writer->stacks, NULL, name_index(writer, stack->key.symbol));
        add_number(&writer->document, writer->stacks, NULL, stack->state);
    }
    return *number;
}

static void add_window(Writer *writer, json_object *entry, TimeWindow window) {
    TimeWindow span = writer->span;

    add_number(&writer->document, entry, "from",
               MIN(MAX(window.from_ns, span.from_ns), span.to_ns) - span.from_ns);
    add_number(&writer->document, entry, "to",
               MIN(MAX(window.to_ns, span.from_ns), span.to_ns) - span.from_ns);
}

static void add_lane(Writer *writer, json_object *lanes, const SketchLane *lane) {
    Document *document = &writer->document;
    const TraceThread *thread = lane->track.thread;
    const Highlights *highlights = writer->sketch->highlights;
    json_object *entry = add_value(document, lanes, NULL, json_object_new_object());
    const char *process = process_name_of(writer->report->trace, thread);
    const char *title =
        process_title_of(writer->report->trace, thread,
                         highlights->count > 0 ? highlights->items[0].window : writer->span);

    add_number(document, entry, "pid", (uint64_t)thread->pid);
    add_number(document, entry, "tid", (uint64_t)thread->info->tid);
    add_shown_name(document, entry, "name", thread->info->name ?: "thread");
    if (process)
        add_shown_name(document, entry, "process", process);
    if (title)
        add_shown_name(document, entry, "title", title);
    add_text(document, entry, "engine", lane->track.engine);
    add_text(document, entry, "timing", time_quality_name(lane->track.time_quality));
    add_flag(document, entry, "idle", verdict_is_idle(&writer->report->verdict, thread->info->tid));
    add_window(writer, entry, (TimeWindow){lane->from_ns, lane->to_ns});

    json_object *pieces = add_value(document, entry, "pieces", json_object_new_array());
    ARRAY_FOREACH(piece, &lane->pieces) {
        const StackNode *stack =
            piece->stack ? writer->sketch->walk.nodes.items[piece->stack - 1] : NULL;

        add_number(document, pieces, NULL, piece->length_ns);
        add_number(document, pieces, NULL,
                   (uint64_t)stack_number(writer, stack) * PIECE_KINDS + piece->kind);
    }
}

static void add_pin(Writer *writer, json_object *pins, const Pin *pin) {
    static const char *const roles[] = {
        [PIN_SUBJECT] = "subject", [PIN_LINK] = "link", [PIN_CAUSE] = "cause"};
    Document *document = &writer->document;
    json_object *entry = add_value(document, pins, NULL, json_object_new_object());

    add_number(document, entry, "tid", (uint64_t)pin->tid);
    add_text(document, entry, "role", roles[pin->role]);
    add_window(writer, entry, pin->window);
    add_number(document, entry, "durationNs",
               pin->share ? pin->share->duration_ns : pin->window.to_ns - pin->window.from_ns);
    if (!pin->share)
        return;

    const PathFrame *own =
        ARRAY_FIND(frame, &pin->share->path.frames, !symbol_is_in_c_library(frame->symbol));
    add_text(document, entry, "state", thread_state_names[pin->share->state]);
    if (own)
        add_shown_name(document, entry, "place", own->symbol->name);
}

static void add_reason(Writer *writer, json_object *entry, const Chain *chain) {
    _cleanup_(printout_clear) Printout printout = {0};

    if (printout_open(&printout, SENTENCE_COLUMNS, false) >= 0) {
        put_root_cause(&printout.screen, writer->report->trace, chain);
        if (printout_close(&printout) >= 0) {
            add_text(&writer->document, entry, "reason", printout.text);
            return;
        }
    }
    writer->document.out_of_memory = true;
}

static void add_highlight(Writer *writer, json_object *highlights, const Highlight *highlight) {
    static const char *const kinds[] = {[HIGHLIGHT_CRASH] = "crash",
                                        [HIGHLIGHT_TRIGGER] = "trigger",
                                        [HIGHLIGHT_SLOW_CALL] = "slow call",
                                        [HIGHLIGHT_STALL] = "stall"};
    Document *document = &writer->document;
    json_object *entry = add_value(document, highlights, NULL, json_object_new_object());

    add_text(document, entry, "kind", kinds[highlight->kind]);
    add_window(writer, entry, highlight->window);
    add_number(document, entry, "threads", highlight->thread_count);
    if (highlight->chain)
        add_reason(writer, entry, highlight->chain);

    json_object *pins = add_value(document, entry, "pins", json_object_new_array());
    ARRAY_FOREACH(pin, &highlight->pins)
        add_pin(writer, pins, pin);
}

static void widen(TimeWindow *span, TimeWindow window) {
    *span = (TimeWindow){MIN(span->from_ns, window.from_ns), MAX(span->to_ns, window.to_ns)};
}

/* A stall can begin before an engine's ring does, and a crash comes after the last call. */
static TimeWindow span_of(const Trace *trace, const Sketch *sketch) {
    TimeWindow span = {UINT64_MAX, 0};

    ARRAY_FOREACH(lane, &sketch->lanes)
        if (lane->pieces.count > 0)
            widen(&span, (TimeWindow){lane->from_ns, lane->to_ns});
    ARRAY_FOREACH(highlight, sketch->highlights)
        widen(&span, highlight->window);
    span.to_ns = MIN(span.to_ns, trace->window.to_ns);
    span.from_ns = MIN(MAX(span.from_ns, trace->window.from_ns), span.to_ns);
    return span;
}

static void add_clock(Writer *writer, json_object *root) {
    const ClockReading *end = &writer->report->trace->manifest.frozen_at;
    Document *document = &writer->document;
    uint64_t alert_ns = writer->report->verdict.alert_ns;
    uint64_t realtime_ns = end->realtime_ns - end->ns + writer->span.from_ns;

    if (alert_ns >= writer->span.from_ns && alert_ns <= writer->span.to_ns && alert_ns > 0)
        add_number(document, root, "alertStart", alert_ns - writer->span.from_ns);
    add_flag(document, root, "hasClock", writer->sketch->has_clock);
    add_number(document, root, "originNs", writer->span.from_ns);
    add_number(document, root, "length", writer->span.to_ns - writer->span.from_ns);
    if (end->realtime_ns > 0 && writer->sketch->has_clock)
        add_number(document, root, "originTimeOfDayNs", realtime_ns % (NS_PER_S * 24 * 60 * 60));
}

json_object *timeline_to_json(const Report *report, const Sketch *sketch) {
    _cleanup_json_ json_object *root = json_object_new_object();
    _cleanup_(writer_clear) Writer writer = {
        .report = report,
        .sketch = sketch,
        .span = span_of(report->trace, sketch),
        .stack_numbers = calloc(sketch->walk.nodes.count + 1, sizeof(uint32_t)),
    };
    Document *document = &writer.document;

    if (!writer.stack_numbers)
        return NULL;

    add_clock(&writer, root);
    add_flag(document, root, "offCpuKnown", !report->trace->off_cpu_unknown);
    writer.names = add_value(document, root, "names", json_object_new_array());
    writer.stacks = add_value(document, root, "stacks", json_object_new_array());

    json_object *lanes = add_value(document, root, "lanes", json_object_new_array());
    ARRAY_FOREACH(lane, &sketch->lanes)
        add_lane(&writer, lanes, lane);

    json_object *highlights = add_value(document, root, "highlights", json_object_new_array());
    ARRAY_FOREACH(highlight, sketch->highlights)
        if (sketch->has_clock)
            add_highlight(&writer, highlights, highlight);
    return document->out_of_memory ? NULL : TAKE_PTR(root);
}
