/* How the process ended: the manifest's facts, with the stack that the history has for them. */
#pragma once

#include "client/trace/call-path.h"

typedef struct Ending {
    const TraceProcess *process;
    bool has_ended;
    ManifestDeath death;          /* Its strings are the manifest's. */
    const ManifestThread *thread; /* The one that is to blame, or NULL. */
    CallPath path;

    /* The frames before this one only carry out an abort, an exit or a panic that it began. */
    size_t first_telling_frame;

    /* Where the growth of memory up to its peak began, and that peak. Zero if not known. */
    MemoryPoint memory_before, memory_peak;
} Ending;

/* `ending` is to be cleared even after a failure. */
int ending_read(Trace *trace, const TraceProcess *process, Ending *ending);

static inline void ending_clear(Ending *ending) {
    call_path_clear(&ending->path);
}

static inline bool ending_is_failure(const Ending *ending) {
    return ending->death.status_known && (ending->death.signal || ending->death.exit_code);
}

bool ending_is_stack_overflow(const Ending *ending);

typedef struct SignalName {
    char text[24];
} SignalName;

/* "SIGSEGV", or "signal 40" for one that has no name. */
SignalName signal_name(int signal);
