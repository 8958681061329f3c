#include "daemon/session/inherit.h"

#include <fcntl.h>

#include "daemon/session/sideband.h"

typedef struct Inheritance {
    Session *heir, *relative;
    uint64_t forked_ns;
    void (*done)(void *context);
    void *context;
    Mappings pending; /* What the relative has mapped, and its code map does not have yet. */
} Inheritance;

static void inheritance_prepare(void *state) {
    Inheritance *self = state;

    if (self->relative->phase != PHASE_RECORDING && self->relative->phase != PHASE_EXITED)
        return;

    sideband_drain_all(self->relative);
    ARRAY_FOREACH(theirs, &self->relative->inspector.news.mappings) {
        Mapping mapping = *theirs;

        if (mapping.since_ns <= self->forked_ns && ARRAY_RESERVE(&self->pending, 1) >= 0 &&
            (mapping.path = strdup(mapping.path)))
            self->pending.items[self->pending.count++] = mapping;
    }
}

static int inheritance_run(void *state, _unused_ Error *error) {
    Inheritance *self = state;
    const Code *theirs = &self->relative->code;
    Code *code = &self->heir->code;

    code->root_fd = fcntl(theirs->root_fd, F_DUPFD_CLOEXEC, 0);
    if (!self->forked_ns)
        return 0;
    return code_map_inherit(&code->map, &theirs->map, self->forked_ns)
               ?: code_map_add_recorded(&code->map, &self->pending);
}

static void inheritance_finish(void *state, _unused_ int result, _unused_ const Error *error) {
    Inheritance *self = state;

    mappings_clear(&self->pending);
    self->done(self->context);
    session_unref(self->relative);
}

void inherit_code(Session *heir, Session *relative, uint64_t forked_ns, void (*done)(void *context),
                  void *context) {
    static const JobType type = {sizeof(Inheritance), inheritance_prepare, inheritance_run,
                                 inheritance_finish};

    lane_submit(&relative->inspector.lane, &type,
                &(Inheritance){heir, session_ref(relative), forked_ns, done, context});
}
