#include "client/decode/pt/pt-probes.h"

#include "client/decode/pt/pt-code.h"
#include "common/text.h"

/* Gives the mapping's byte at `offset` a region of its own from `time_ns` on, if it is still there.
 */
static int patch(Regions *patches, const Regions *mappings, const Region *mapping, uint64_t offset,
                 uint64_t time_ns, bool probed) {
    Region byte = *mapping;

    byte.start += offset - mapping->offset;
    byte.end = byte.start + 1;
    byte.offset = offset;
    byte.since_ns = MAX(mapping->since_ns, time_ns);
    byte.probed = probed;
    for (const Region *later = mapping + 1; later < mappings->items + mappings->count; later++)
        if (later->since_ns <= byte.since_ns && later->start < byte.end && byte.start < later->end)
            return 0;
    return ARRAY_PUSH(patches, byte);
}

static int insert_in_order(Regions *mappings, const Region *region) {
    size_t place = mappings->count;

    if (ARRAY_PUSH(mappings, *region) < 0)
        return -ENOMEM;
    for (; place > 0 && mappings->items[place - 1].since_ns > region->since_ns; place--)
        mappings->items[place] = mappings->items[place - 1];
    mappings->items[place] = *region;
    return 0;
}

int pt_probes_patch(const ManifestProbes *probes, Regions *mappings) {
    _cleanup_(array_clear) Regions patches = {0};

    ARRAY_FOREACH(probe, probes)
        ARRAY_FOREACH(mapping, mappings) {
            if (!streq(mapping->path, probe->path) ||
                probe->offset - mapping->offset >= mapping->end - mapping->start ||
                (probe->to_ns && probe->to_ns <= mapping->since_ns))
                continue;
            if (patch(&patches, mappings, mapping, probe->offset, probe->from_ns, true) < 0 ||
                (probe->to_ns &&
                 patch(&patches, mappings, mapping, probe->offset, probe->to_ns, false) < 0))
                return -ENOMEM;
        }
    ARRAY_FOREACH(region, &patches)
        if (insert_in_order(mappings, region) < 0)
            return -ENOMEM;
    return 0;
}

static const Region *probe_before(const ProbeFilter *filter, const FlowEvent *leave) {
    const Region *region =
        leave->from ? address_space_find(filter->space, leave->from - 1, leave->time_ns) : NULL;

    return region && region->probed && streq(leave->symbol->name, STATE_SYSCALL) ? region : NULL;
}

static Instruction replaced_instruction(const Region *probe) {
    Bytes file = probe->image ? image_bytes(probe->image) : (Bytes){0};

    if (probe->offset >= file.size)
        return (Instruction){INSTRUCTION_STRANGE};
    return instruction_decode((Bytes){file.data + probe->offset, file.size - probe->offset},
                              probe->start);
}

/* `arrival` is where the thread is once the instruction is done. */
static void replay(ProbeFilter *filter, FlowEvent arrival) {
    const Region *probe = TAKE_PTR(filter->probe);
    const Symbol *here = address_space_symbol(filter->space, probe->start, arrival.time_ns).symbol;
    Instruction instruction = replaced_instruction(probe);

    flow_emit(&filter->out, (FlowEvent){arrival.time_ns, probe->start,
                                        .symbol = here ?: arrival.symbol, .kind = FLOW_RESUME});
    arrival.from = probe->start;
    if (instruction.kind == INSTRUCTION_CALL || instruction.kind == INSTRUCTION_INDIRECT_CALL) {
        arrival.kind = FLOW_CALL;
        arrival.from = instruction.next;
    } else if (instruction.kind == INSTRUCTION_RETURN) {
        arrival.kind = FLOW_RETURN;
    } else if (arrival.symbol != here) {
        arrival.kind = FLOW_JUMP;
    } else {
        return;
    }
    flow_emit(&filter->out, arrival);
}

static bool has_code(const ProbeFilter *filter, const FlowEvent *event) {
    const Region *region = address_space_find(filter->space, event->address, event->time_ns);

    return region && region->code.size > 0;
}

static void take(ProbeFilter *filter, FlowEvent event) {
    if (filter->probe && event.kind == FLOW_RESUME && has_code(filter, &event)) {
        replay(filter, event);
        return;
    }
    if (filter->probe && event.kind != FLOW_GAP && event.kind != FLOW_END)
        return;

    filter->probe = event.kind == FLOW_LEAVE ? probe_before(filter, &event) : NULL;
    if (filter->probe) {
        event.symbol = filter->state;
        event.from = filter->probe->start;
    }
    flow_emit(&filter->out, event);
}

static int on_batch(FlowSink *sink, const FlowEvent *events, size_t count, _unused_ Error *error) {
    ProbeFilter *filter = CONTAINER_OF(sink, ProbeFilter, sink);

    for (size_t i = 0; i < count; i++)
        take(filter, events[i]);
    return flow_flush(&filter->out);
}

int probe_filter_init(ProbeFilter *filter, Trace *trace, const TraceThread *thread, FlowSink *next,
                      Error *error) {
    *filter = (ProbeFilter){{on_batch},
                            thread->space,
                            symbol_pool_state(trace->symbols, STATE_PROBE),
                            .out = {next, error}};
    return filter->state ? 0 : error_oom(error);
}
