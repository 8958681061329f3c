#include "proto/trigger-spec.h"

#include "common/quantity.h"
#include "common/text.h"

/* C++ and Rust names hold colons too, but in pairs. */
static int cut_threshold(char *text, uint64_t *ret_ns, Error *error) {
    char *colon = strrchr(text, ':');

    if (!colon || (colon > text && colon[-1] == ':'))
        return error_set(error, -EINVAL, "'%.200s' lacks a duration, as in handle_request:50ms",
                         text);

    *colon = '\0';
    int r = parse_duration(text_trim(colon + 1), ret_ns, error);
    if (r >= 0 && *ret_ns == 0)
        return error_set(error, -EINVAL, "the duration must be above 0; --on-call takes any call");
    return r;
}

int trigger_spec_parse(const char *text, bool slow, TriggerSpec *ret, Error *error) {
    _cleanup_free_ char *copy = strdup(text);
    TriggerSpec spec = {0};

    int r = !copy ? error_oom(error) : slow ? cut_threshold(copy, &spec.threshold_ns, error) : 0;
    if (r < 0)
        return r;

    char *library = copy;
    const char *function = text_trim(strsep(&library, "@"));
    if (!*function)
        return error_set(error, -EINVAL, "'%.200s' names no function", text);
    if (snprintf(spec.function, sizeof(spec.function), "%s", function) >=
            (int)sizeof(spec.function) ||
        snprintf(spec.library, sizeof(spec.library), "%s", library ? text_trim(library) : "") >=
            (int)sizeof(spec.library))
        return error_set(error, -EINVAL, "'%.80s...' is too long to name a function", text);

    *ret = spec;
    return 0;
}

TriggerText trigger_spec_describe(const TriggerSpec *spec) {
    bool slow = spec->threshold_ns > 0;
    TriggerText result;

    snprintf(result.text, sizeof(result.text), "--on-%s %.200s%s%.80s%s%s", slow ? "slow" : "call",
             spec->function, *spec->library ? "@" : "", spec->library, slow ? ":" : "",
             slow ? format_duration(spec->threshold_ns).text : "");
    return result;
}

int function_specs_parse(const FunctionSpecs *specs, size_t n, TriggerSpec *ret, Error *error) {
    bool slow = n >= specs->on_call.count;

    int r = trigger_spec_parse(slow ? specs->on_slow.items[n - specs->on_call.count]
                                    : specs->on_call.items[n],
                               slow, ret, error);
    return r < 0 ? error_set(error, r, "--on-%s: %s", slow ? "slow" : "call", error->text) : 0;
}

int stall_length_check(uint64_t length_ns, Error *error) {
    const uint64_t least_ns = 10 * NS_PER_MS, most_ns = 3600 * NS_PER_S;

    if (length_ns && (length_ns < least_ns || length_ns > most_ns))
        return error_set(error, -EINVAL, "a stall of %s is not between %s and %s",
                         format_duration(length_ns).text, format_duration(least_ns).text,
                         format_duration(most_ns).text);
    return 0;
}

int function_specs_check(const FunctionSpecs *specs, Error *error) {
    if (stall_length_check(specs->on_stall_ns, error) < 0)
        return -EINVAL;

    TriggerSpec spec;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < function_specs_count(specs); i++)
        r = function_specs_parse(specs, i, &spec, error);
    return r;
}
