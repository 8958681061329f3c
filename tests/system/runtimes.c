#include "tests/system/runtimes.h"

const char *await_names(const char *session) {
    snapshot(session);
    return session;
}

Outage attach_to(Child *target) {
    return (Outage){target, await_names(attach(target, "--engine=sample"))};
}

const char *record_incident(Outage outage, const char *incident) {
    outage_play(outage, incident);
    return snapshot(outage.session);
}

const char *place_of(const char *source, const char *comment) {
    const char *text = read_text(source_path(source)), *end = strstr(text, comment);
    size_t line = 1;

    for (; text < end; text++)
        line += *text == '\n';
    return format("%s:%zu", path_basename(source), line);
}

static void free_strings(void *strings) {
    strings_clear(strings);
    free(strings);
}

const Strings *samples_of(const char *recording, const char *thread) {
    int64_t tid =
        int_at(json_find(json_at(manifest_of(recording), "/threads"), "name", thread), "/tid");
    json_object *events = events_of(recording);
    Strings *stacks = at_teardown(free_strings, calloc(1, sizeof(*stacks)));

    for (size_t i = 0; i < json_object_array_length(events); i++) {
        json_object *event = json_object_array_get_idx(events, i);
        const char *stack = "";

        if (!streq(text_at(event, "/kind"), "sample") || int_at(event, "/tid") != tid)
            continue;
        for (size_t depth = 0; depth < length_at(event, "/stack"); depth++)
            stack = format("%s;%s", stack, text_at(event, format("/stack/%zu", depth)));
        if (!strstr(stack, "[blocked]") && !strstr(stack, "[preempted]"))
            cr_assert_geq(ARRAY_PUSH(stacks, strdup(stack)), 0);
    }
    return stacks;
}

void assert_samples_whole(const char *recording, const char *thread, const char *whole) {
    const Strings *stacks = samples_of(recording, thread);
    const char *wrong = "";
    size_t right = 0;

    ARRAY_FOREACH(stack, stacks)
        if (strstr(*stack, whole) && !strstr(*stack, "unknown]"))
            right++;
        else
            wrong = *stack;
    cr_assert(stacks->count >= 50 && right * 100 >= stacks->count * 95,
              "%zu of %zu samples are right, but not %s", right, stacks->count, wrong);
}

void assert_only_native(const char *recording, const char *function, const char *reason) {
    json_object *notes = json_at(manifest_of(recording), "/notes");

    assert_contains(json_to_line(notes), reason);
    assert_lacks(strstr(json_to_line(notes), "native frames") + 1, "native frames");
    assert_lacks(stacks_of(recording), function);
}
