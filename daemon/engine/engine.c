#include "daemon/engine/engine.h"

#include <strings.h>

const EngineType *const engine_types[] = {&pt_engine, &trail_engine, &sample_engine, NULL};

const EngineType *engine_type_find(const char *name) {
    for (const EngineType *const *type = engine_types; *type; type++)
        if (strcasecmp((*type)->name, name) == 0)
            return *type;
    return NULL;
}

uint64_t engine_requested_buffer(const EngineType *type, const AttachRequest *request) {
    return *(const uint64_t *)((const char *)request + type->buffer_offset)
               ?: request->buffer_bytes;
}

bool engines_include(const Engines *engines, const EngineType *type) {
    ARRAY_FOREACH(engine, engines)
        if ((*engine)->type == type)
            return true;
    return false;
}

bool engines_read_sleepers(const Engines *engines) {
    ARRAY_FOREACH(engine, engines)
        if ((*engine)->type->reads_sleepers)
            return true;
    return false;
}

int engines_list_names(const Engines *engines, Strings *names) {
    ARRAY_FOREACH(engine, engines)
        if (strings_add(names, "%s", (*engine)->type->name) < 0)
            return -ENOMEM;
    return 0;
}

void engines_start(const Engines *engines) {
    ARRAY_FOREACH(engine, engines)
        if ((*engine)->type->start)
            (*engine)->type->start(*engine);
}

void engines_clear(Engines *engines) {
    ARRAY_FOREACH(engine, engines) {
        if ((*engine)->type->stop)
            (*engine)->type->stop(*engine);
        free(*engine);
    }
    array_clear(engines);
}
