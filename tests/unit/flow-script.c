#include "tests/unit/flow-script.h"

#include "client/decode/decoders.h"

enum { STEP_NS = 10 };

size_t script_batch_events = FLOW_BATCH_EVENTS;

static Trace *scripted;
static const char *playing;
static bool by_stack_pointer;
static unsigned passes;
static ARRAY(const Symbol *) functions;

static void release(_unused_ void *object) {
    trace_free(TAKE_PTR(scripted));
    array_clear(&functions);
}

Trace *script_trace(void) {
    Region mappings[2 + SCRIPT_FUNCTIONS] = {
        {.start = SCRIPT_OLD_CODE, .end = 2 * SCRIPT_OLD_CODE, .path = "/old"},
        {SCRIPT_OLD_CODE, 2 * SCRIPT_OLD_CODE, .since_ns = SCRIPT_EXEC_NS, .path = "/new"},
    };
    AddressSpace *space;

    if (scripted)
        return scripted;

    cr_assert_eq(trace_new(&scripted), 0);
    scripted->decoders = decoders;
    at_teardown(release, scripted);
    scripted->manifest.process = (ManifestProcess){SCRIPT_PID, .name = strdup("scripted")};
    ManifestThread info = {SCRIPT_TID, strdup("worker")};
    cr_assert_eq(ARRAY_PUSH(&scripted->manifest.threads, info), 0);

    const Symbol *body = symbol_pool_add(scripted->symbols, SYMBOL_FUNCTION, "body", NULL);
    for (uint64_t i = 0; i < SCRIPT_FUNCTIONS; i++) {
        uint64_t start = SCRIPT_FIRST_FUNCTION + i * SCRIPT_FUNCTION_BYTES;

        mappings[2 + i] = (Region){start, start + SCRIPT_FUNCTION_BYTES, .since_ns = SCRIPT_EXEC_NS,
                                   .path = "", .symbol = body};
    }
    cr_assert_eq(address_space_new(scripted->symbols, mappings, ELEMENTSOF(mappings), &space), 0);
    cr_assert_eq(ARRAY_PUSH(&scripted->spaces, space), 0);
    cr_assert_eq(trace_add_threads(scripted, space), 0);
    return scripted;
}

void script_add_off_cpu(uint64_t from_ns, uint64_t to_ns, bool preempted) {
    TraceThread *only = script_trace()->threads.items;

    cr_assert_eq(
        ARRAY_PUSH(&only->off_cpu,
                   (OffCpu){from_ns, to_ns, preempted ? OFF_CPU_PREEMPTED : OFF_CPU_BLOCKED}),
        0);
}

Track script_track(TimeQuality quality) {
    return (Track){script_trace()->threads.items, quality == TIME_SAMPLED ? "sample" : "pt",
                   quality, .last_of_thread = true};
}

static const Symbol *symbol_named(const char *name) {
    if (name[0] == '[')
        return symbol_pool_state(scripted->symbols, name);
    ARRAY_FOREACH(known, &functions)
        if (streq((*known)->name, name))
            return *known;

    const Symbol *symbol = symbol_pool_add(scripted->symbols, SYMBOL_FUNCTION, name, NULL);
    cr_assert_eq(ARRAY_PUSH(&functions, symbol), 0);
    return symbol;
}

static void emit_word(FlowWriter *writer, char *word, uint64_t time_ns) {
    static const char *const kinds[] = {
        [FLOW_CALL] = "call",        [FLOW_RETURN] = "return",   [FLOW_JUMP] = "jump",
        [FLOW_RESUME] = "resume",    [FLOW_LEAVE] = "leave",     [FLOW_FRAME] = "frame",
        [FLOW_SAMPLE] = "sample",    [FLOW_WAIT] = "wait",       [FLOW_TOTAL] = "total",
        [FLOW_IDLE] = "idle",        [FLOW_UNSEEN] = "unseen",   [FLOW_RUN] = "run",
        [FLOW_HOLD] = "hold",        [FLOW_INLINE] = "inline",   [FLOW_ENTRY] = "entry",
        [FLOW_SPAN_BEGIN] = "begin", [FLOW_SPAN_END] = "end",    [FLOW_SWITCHED_OFF] = "mute",
        [FLOW_OFF_CPU] = "off",      [FLOW_ON_CPU] = "on",       [FLOW_THROW] = "throw",
        [FLOW_LANDING] = "land",     [FLOW_SUSPEND] = "suspend", [FLOW_SWITCH] = "switch",
        [FLOW_NEW_STACK] = "new",    [FLOW_GAP] = "gap",         NULL};
    int kind = text_lookup(kinds, strsep(&word, ":"));
    char *name = strsep(&word, "@");
    FlowEvent event = {time_ns, .address = word ? strtoull(word, NULL, 10) : 1, .kind = kind};

    if (kind < 0)
        cr_assert_fail("a bad word in: %s", playing);
    if (by_stack_pointer || kind == FLOW_CALL || kind == FLOW_LEAVE)
        event.from = TAKE(event.address, SCRIPT_CALL_TARGET);

    if (kind == FLOW_SAMPLE || kind == FLOW_WAIT || kind == FLOW_HOLD)
        for (const char *frame; (frame = strsep(&name, "/"));)
            flow_emit(writer, (FlowEvent){time_ns, .address = event.address,
                                          .symbol = symbol_named(frame), .kind = FLOW_FRAME});
    else if (kind == FLOW_GAP || kind == FLOW_UNSEEN)
        event.cause = symbol_named(name)->name;
    else if (name)
        event.symbol = symbol_named(name);
    if (kind == FLOW_SUSPEND || kind == FLOW_SWITCH)
        event.address = event.symbol ? 1 + event.symbol->id : 0;
    if (kind == FLOW_INLINE)
        event.site = 1 + event.symbol->id;
    flow_emit(writer, event);
}

static int decode_script(_unused_ Trace *trace, _unused_ const TraceThread *thread, FlowSink *sink,
                         Error *error) {
    FlowWriter writer = {sink, error};
    char *rest = format("%s", playing);
    uint64_t time_ns = STEP_NS;

    passes++;
    for (char *word; (word = strtok_r(rest, " ", &rest)); time_ns += STEP_NS) {
        emit_word(&writer, word, time_ns);
        if (writer.count >= script_batch_events)
            flow_flush(&writer);
    }
    flow_emit(&writer, (FlowEvent){time_ns, .kind = FLOW_END});
    return flow_flush(&writer);
}

unsigned script_play(const char *script, Track track, size_t hold_limit, SliceSink *sink) {
    Error error;

    playing = script;
    by_stack_pointer = track.by_stack_pointer;
    passes = 0;
    track.decode = decode_script;
    int r = timeline_write_track(script_trace(), &track, hold_limit, sink, &error);
    cr_assert_eq(r, 0, "%s", error.text);
    return passes;
}
