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

/* Several triggers can have a probe on one instruction, and the int3 goes only with the last. */
static bool is_outlasted(const ManifestProbes *probes, const ManifestProbe *probe) {
    return ARRAY_FIND(other, probes,
                      other->offset == probe->offset && other->from_ns <= probe->to_ns &&
                          (other->to_ns == 0 || other->to_ns > probe->to_ns) &&
                          streq(other->path, probe->path));
}

int pt_probes_patch(const ManifestProbes *probes, Regions *mappings) {
    _cleanup_(array_clear) Regions patches = {0};

    /* The kernel rewrites that page for each step, so a copy of it could only mislead. */
    ARRAY_FOREACH(mapping, mappings)
        if (streq(mapping->path, "[uprobes]")) {
            mapping->image = NULL;
            mapping->missing = "the kernel steps over probed instructions there";
        }

    ARRAY_FOREACH(probe, probes)
        ARRAY_FOREACH(mapping, mappings) {
            if (!streq(mapping->path, probe->path) ||
                probe->offset - mapping->offset >= mapping->end - mapping->start ||
                (probe->to_ns && probe->to_ns <= mapping->since_ns))
                continue;
            if (patch(&patches, mappings, mapping, probe->offset, probe->from_ns, true) < 0 ||
                (probe->to_ns && !is_outlasted(probes, probe) &&
                 patch(&patches, mappings, mapping, probe->offset, probe->to_ns, false) < 0))
                return -ENOMEM;
        }
    ARRAY_FOREACH(region, &patches)
        if (insert_in_order(mappings, region) < 0)
            return -ENOMEM;
    return 0;
}

/* Apollo Lake gives the address after the int3, which the decoders take for a system call's. */
static const Region *probe_at(const ProbeFilter *filter, const FlowEvent *leave) {
    bool after = streq(leave->symbol->name, STATE_SYSCALL);

    if (leave->from == 0 || !(after || streq(leave->symbol->name, STATE_INTERRUPT)))
        return NULL;

    const Region *region = address_space_find(filter->space, leave->from - after, leave->time_ns);
    return region && region->probed ? region : NULL;
}

/* As the file has it, without any int3. */
static Bytes code_at(const ProbeFilter *filter, uint64_t address, uint64_t time_ns) {
    const Region *region = address_space_find(filter->space, address, time_ns);
    Bytes file = region && region->image ? image_bytes(region->image) : (Bytes){0};
    uint64_t offset = region ? region->offset + (address - region->start) : 0;

    return offset < file.size ? (Bytes){file.data + offset, file.size - offset} : (Bytes){0};
}

static bool is_entry(const ProbeFilter *filter, const FlowEvent *event) {
    SymbolSpan span = address_space_symbol(filter->space, event->address, event->time_ns);

    /* A probe cuts its function's span in two. */
    return span.start == event->address &&
           address_space_symbol(filter->space, span.start - 1, event->time_ns).symbol !=
               span.symbol;
}

/* If not, a signal handler came first, or the thread has been outside the address filter. */
static bool leads_to(const ProbeFilter *filter, Instruction instruction, const FlowEvent *arrival) {
    switch (instruction.kind) {
    case INSTRUCTION_PLAIN:
        return arrival->address == instruction.next;
    case INSTRUCTION_CONDITIONAL:
        return arrival->address == instruction.next || arrival->address == instruction.target;
    case INSTRUCTION_CALL:
    case INSTRUCTION_JUMP:
        return arrival->address == instruction.target;
    case INSTRUCTION_INDIRECT_CALL:
        return arrival->address != instruction.next;
    case INSTRUCTION_RETURN:
        return !is_entry(filter, arrival);
    default:
        return true;
    }
}

static FlowEvent landing_at(const ProbeFilter *filter, uint64_t address, uint64_t time_ns) {
    const Symbol *symbol = address_space_symbol(filter->space, address, time_ns).symbol;

    return (FlowEvent){time_ns, .address = address, .symbol = symbol ?: filter->unknown_caller,
                       .kind = FLOW_RESUME};
}

static bool is_call(Instruction instruction) {
    return instruction.kind == INSTRUCTION_CALL || instruction.kind == INSTRUCTION_INDIRECT_CALL;
}

/* Ends the stop at the probe, and shows the instruction going to `arrival`. */
static void replay(ProbeFilter *filter, Instruction instruction, FlowEvent arrival) {
    FlowEvent resume = landing_at(filter, filter->probe->start, arrival.time_ns);

    flow_emit(&filter->out, resume);
    arrival.from = resume.address;
    if (is_call(instruction)) {
        arrival.kind = FLOW_CALL;
        arrival.from = instruction.next;
    } else if (instruction.kind == INSTRUCTION_RETURN) {
        arrival.kind = FLOW_RETURN;
    } else if (arrival.symbol != resume.symbol) {
        arrival.kind = FLOW_JUMP;
    } else {
        return;
    }
    flow_emit(&filter->out, arrival);
}

/* The instruction has left the address filter. No packet says when, nor where a return went. */
static void replay_exit(ProbeFilter *filter, Instruction instruction) {
    uint64_t time_ns = filter->stop.time_ns;

    if (instruction.kind == INSTRUCTION_RETURN)
        replay(filter, instruction, (FlowEvent){time_ns, .symbol = filter->unknown_caller});
    else if (instruction.kind == INSTRUCTION_CALL || instruction.kind == INSTRUCTION_JUMP)
        replay(filter, instruction, landing_at(filter, instruction.target, time_ns));
    else
        flow_emit(&filter->out, landing_at(filter, filter->probe->start, time_ns));

    flow_emit(&filter->out,
              (FlowEvent){time_ns, .from = is_call(instruction) ? instruction.next : 0,
                          .symbol = filter->filtered, .kind = FLOW_LEAVE});
}

/* `next` is the first event after the stop that is not about the page where the kernel steps. */
static void end_stop(ProbeFilter *filter, const FlowEvent *next) {
    Instruction instruction = instruction_decode(
        code_at(filter, filter->probe->start, filter->stop.time_ns), filter->probe->start);
    bool resumes = next->kind == FLOW_RESUME;

    if (resumes && next->address == filter->probe->start && !filter->out_of_line) {
        flow_emit(&filter->out, filter->stop);
        flow_emit(&filter->out, *next);
        return;
    }

    filter->stop.symbol = filter->state;
    filter->stop.from = filter->probe->start;
    flow_emit(&filter->out, filter->stop);
    if (resumes && leads_to(filter, instruction, next)) {
        replay(filter, instruction, *next);
        if (filter->out_of_line && instruction.kind != INSTRUCTION_PLAIN)
            filter->step_end = next->address;
        return;
    }

    if (filter->has_ranges && instruction.kind != INSTRUCTION_PLAIN && next->kind != FLOW_GAP)
        replay_exit(filter, instruction);
    flow_emit(&filter->out, *next);
}

static void take(ProbeFilter *filter, FlowEvent event) {
    uint64_t step_end = TAKE(filter->step_end, 0);

    if (filter->probe) {
        if (event.kind == FLOW_GAP || event.kind == FLOW_END ||
            (event.kind == FLOW_RESUME && code_at(filter, event.address, event.time_ns).size > 0)) {
            end_stop(filter, &event);
            filter->probe = NULL;
        } else {
            filter->out_of_line = true;
        }
        return;
    }

    if (event.kind == FLOW_LEAVE && step_end != 0 && event.from == step_end) {
        event.symbol = filter->state;
    } else if (event.kind == FLOW_LEAVE && (filter->probe = probe_at(filter, &event))) {
        filter->stop = event;
        filter->out_of_line = false;
        return;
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
    *filter = (ProbeFilter){
        .sink.write = on_batch,
        .space = thread->space,
        .has_ranges = thread_manifest(trace, thread)->pt.filters.count > 0,
        .state = symbol_pool_state(trace->symbols, STATE_PROBE),
        .filtered = symbol_pool_state(trace->symbols, STATE_FILTERED),
        .unknown_caller = symbol_pool_state(trace->symbols, STATE_TRUNCATED),
        .out = {next, error},
    };
    return filter->state && filter->filtered && filter->unknown_caller ? 0 : error_oom(error);
}
