#include "proto/attach-options.h"

#include <strings.h>

#include "common/quantity.h"
#include "common/text.h"
#include "proto/trigger-spec.h"

static const char *const engine_names[] = {"auto", "pt", "trail", "sample", NULL};

typedef int ItemParser(char *item, AttachRequest *request, Error *error);

static int parse_list(const char *value, ItemParser *parse, AttachRequest *request, Error *error) {
    _cleanup_free_ char *copy = strdup(value);
    int r = copy ? 0 : error_oom(error);

    for (char *rest = copy; r >= 0 && rest;)
        r = parse(text_trim(strsep(&rest, ",")), request, error);
    return r;
}

static int parse_engine(char *item, AttachRequest *request, Error *error) {
    int index = text_lookup(engine_names, item);

    if (index < 0)
        return error_set(error, -EINVAL, "unknown engine '%s'; use auto, pt, trail or sample",
                         item);
    return strings_add(&request->engines, "%s", engine_names[index]) < 0 ? error_oom(error) : 0;
}

static int parse_buffer(char *item, AttachRequest *request, Error *error) {
    char *size = item;
    const char *engine = text_trim(strsep(&size, "="));

    if (!size)
        return option_size(engine, &request->buffer_bytes, error);
    if (strcasecmp(engine, "pt") == 0)
        return option_size(size, &request->pt_buffer_bytes, error);
    if (strcasecmp(engine, "trail") == 0)
        return option_size(size, &request->trail_buffer_bytes, error);
    if (strcasecmp(engine, "sample") == 0)
        return option_size(size, &request->sample_buffer_bytes, error);
    return error_set(error, -EINVAL, "unknown engine '%s'; use pt, trail or sample", engine);
}

static int option_engines(const char *value, void *request, Error *error) {
    return parse_list(value, parse_engine, request, error);
}

static int option_buffers(const char *value, void *request, Error *error) {
    return parse_list(value, parse_buffer, request, error);
}

static int option_filter(const char *value, void *member, Error *error) {
    char **filter = member;
    _cleanup_free_ char *joined = *filter ? text_format("%s,%s", *filter, value) : strdup(value);

    return joined ? option_text(joined, member, error) : error_oom(error);
}

static int option_timing(const char *value, void *member, Error *error) {
    int index = text_lookup(timing_names, value);

    *(Timing *)member = (Timing)MAX(index, 0);
    return index < 0 ? error_set(error, -EINVAL, "'%s' is not low, normal or high", value) : 0;
}

static int option_stacks(const char *value, void *member, Error *error) {
    int index = text_lookup(stacks_names, value);

    *(Stacks *)member = (Stacks)MAX(index, 0);
    return index < 0 ? error_set(error, -EINVAL, "'%s' is not dwarf or fp", value) : 0;
}

/* "999" or "999Hz" */
static int option_frequency(const char *value, void *member, Error *error) {
    size_t length = strlen(value);
    bool has_unit = length > 2 && strcasecmp(value + length - 2, "hz") == 0;
    _cleanup_free_ char *number = strndup(value, has_unit ? length - 2 : length);

    return number ? option_count(number, member, error) : error_oom(error);
}

static int option_percentage(const char *value, void *member, Error *error) {
    return parse_percentage(value, member, error);
}

/* In a request, 0 stands for the default. */
static int option_interval(const char *value, void *member, Error *error) {
    uint64_t *interval_ns = member;

    int r = option_duration(value, member, error);
    *interval_ns = MAX(*interval_ns, 1);
    return r;
}

static int add_spec(Strings *specs, const char *value, bool slow, Error *error) {
    TriggerSpec spec;

    int r = trigger_spec_parse(value, slow, &spec, error);
    return r >= 0 && strings_add(specs, "%s", value) < 0 ? error_oom(error) : r;
}

int option_on_call(const char *value, void *member, Error *error) {
    return add_spec(&((FunctionSpecs *)member)->on_call, value, false, error);
}

int option_on_slow(const char *value, void *member, Error *error) {
    return add_spec(&((FunctionSpecs *)member)->on_slow, value, true, error);
}

int option_on_stall(const char *value, void *member, Error *error) {
    uint64_t *length_ns = &((FunctionSpecs *)member)->on_stall_ns;

    return option_interval(value, length_ns, error) ?: stall_length_check(*length_ns, error);
}

static const char *engine_choices(size_t index) {
    return engine_names[index];
}

/* These two lists begin with "default". */
static const char *timing_choices(size_t index) {
    return timing_names[index + 1];
}

static const char *stacks_choices(size_t index) {
    return stacks_names[index + 1];
}

#define IN_REQUEST(member) offsetof(AttachRequest, member)

const Option attach_options[] = {
    {"engine", "LIST", "pt, trail, sample, or several (default: auto, the first that works)",
     option_engines, 0, .choices = engine_choices},
    {"name", "NAME", "The session's name (default: PROCESS-PID)", option_text, IN_REQUEST(name)},
    {"label", "K=V", "A label to select the session by; may be repeated", option_label,
     IN_REQUEST(labels)},
    {"children", NULL, "Also record its descendants, now and later, as one group", option_flag,
     IN_REQUEST(children)},
    {"history", "DURATION", "How far back to remember (default 10min); adds sample to auto",
     option_interval, IN_REQUEST(history_ns)},
    {"memory", "SIZE", "The most memory for that history (default 64M)", option_size,
     IN_REQUEST(memory_bytes)},
    {"buffer", "SIZE", "pt, trail: each thread's ring (default 4M), or as trail=64M,pt=8M",
     option_buffers, 0},
    {"sideband-buffer", "SIZE", "Each thread's perf ring for mappings, if it has one (default 64K)",
     option_size, IN_REQUEST(sideband_buffer_bytes)},
    {"filter", "RANGE", "pt: trace only 0xSTART-0xEND, a function or a library", option_filter,
     IN_REQUEST(filter)},
    {"timing", "LEVEL", "pt: low, normal (default) or high; finer times, shorter history",
     option_timing, IN_REQUEST(timing), .choices = timing_choices},
    {"overhead", "PERCENT", "trail: the most to add to CPU time (default 10%); 100% records all",
     option_percentage, IN_REQUEST(overhead)},
    {"frequency", "HZ", "sample: stacks for each second on the CPU (default 199)", option_frequency,
     IN_REQUEST(frequency)},
    {"stacks", "dwarf|fp", "sample: fp needs frame pointers, and copies less", option_stacks,
     IN_REQUEST(stacks), .choices = stacks_choices},
    {"stack-size", "SIZE", "sample: how much of each stack to copy (default: all)", option_size,
     IN_REQUEST(stack_bytes)},
    FUNCTION_TRIGGER_OPTIONS(IN_REQUEST(functions)),
    {"on-exit", NULL, "Snapshot when the process ends", option_flag, IN_REQUEST(on_exit)},
    {"on-crash", NULL, "Snapshot when it ends by a signal or with an error", option_flag,
     IN_REQUEST(on_crash)},
    {"hardware-probes", NULL, "Probe FUNC with hardware breakpoints alone, and change no code",
     option_flag, IN_REQUEST(hardware_probes)},
    {"max-probe-rate", "N", "Pause a FUNC that is called more often in a second (default 20000)",
     option_count, IN_REQUEST(max_probe_rate)},
    {"min-interval", "DURATION", "The least time between triggered snapshots (default 10s)",
     option_interval, IN_REQUEST(min_interval_ns)},
    {"max-snapshots", "N", "The most triggered snapshots (default: no limit)", option_count,
     IN_REQUEST(max_snapshots)},
    {0},
};
