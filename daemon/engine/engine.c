#include "daemon/engine/engine.h"

#include <strings.h>

extern const EngineType pt_engine, trail_engine, sample_engine;
const EngineType *const engine_types[] = {&pt_engine, &trail_engine, &sample_engine, NULL};

int engine_type_find(const char *name, const EngineType **ret, Error *error) {
    error_format(error, 0, "unknown engine '%s'; use auto alone", name);
    for (const EngineType *const *type = engine_types; *type; type++) {
        *ret = *type;
        if (strcasecmp((*type)->name, name) == 0)
            return 0;
        error_format(error, 0, "%s%s %s", error->text,
                     type == engine_types ? ", or"
                     : type[1]            ? ","
                                          : " or",
                     (*type)->name);
    }
    return -EINVAL;
}

uint64_t engine_requested_buffer(const EngineType *type, const AttachRequest *request) {
    return *(const uint64_t *)((const char *)request + type->buffer_offset)
               ?: request->buffer_bytes;
}

const EngineType *engine_type_in_history(void) {
    return &sample_engine;
}

void engines_note_unused_options(const Tracee *tracee, Strings *notes) {
    static const uint64_t unset;

    for (const EngineType *const *type = engine_types; *type; type++) {
        bool in_use = false;

        ARRAY_FOREACH(engine, &tracee->engines)
            in_use |= (*engine)->type == *type;
        for (const EngineOption *option = (*type)->options; !in_use && option->name; option++)
            if (memcmp((const char *)&tracee->request + option->offset, &unset, option->size) != 0)
                strings_add(notes, "%s has no effect without the %s engine", option->name,
                            (*type)->name);
    }
}

bool engines_have_rings(const Engines *engines) {
    return ARRAY_FIND(engine, engines, (*engine)->type->rings > 0);
}

int engines_list_names(const Engines *engines, Strings *names) {
    ARRAY_FOREACH(engine, engines)
        if (strings_add(names, "%s", (*engine)->type->name) < 0)
            return -ENOMEM;
    return 0;
}

int engines_add(const EngineType *type, const EngineSetup *setup, Error *error) {
    Tracee *tracee = setup->visit->tracee;
    Engine head = {type, tracee, (unsigned)tracee->engines.count}, *engine;

    ARRAY_FOREACH(earlier, &tracee->engines)
        head.first_ring += (*earlier)->type->rings;
    if (ARRAY_RESERVE(&tracee->engines, 1) < 0)
        return error_oom(error);

    int r = type->create(setup, &engine, error);
    if (r < 0)
        return r;

    /* Calls are timed to the nanosecond, so the waits among them must be too. */
    setup->history->flags |= type->in_history ? 0 : HISTORY_EVERY_WAIT;
    *engine = head;
    return ARRAY_PUSH(&tracee->engines, engine);
}

void engines_clear(Engines *engines) {
    ARRAY_FOREACH(engine, engines) {
        if ((*engine)->type->stop)
            (*engine)->type->stop(*engine);
        free(*engine);
    }
    array_clear(engines);
}

void capture_clear(Capture *capture, const Tracee *tracee) {
    ENGINES_WITH(free_copy, engine, tracee)
        engine->type->free_copy(TAKE_PTR(capture->own[engine->number]));
    thread_copies_clear(&capture->threads);
    array_clear(&capture->sideband);
    charge_release(&capture->memory);
}
