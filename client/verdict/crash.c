#include "client/verdict/crash.h"

#include <signal.h>

#include "common/text.h"

SignalName signal_name(int signal) {
    const char *abbreviation = sigabbrev_np(signal);
    SignalName name;

    if (abbreviation)
        snprintf(name.text, sizeof(name.text), "SIG%s", abbreviation);
    else
        snprintf(name.text, sizeof(name.text), "signal %d", signal);
    return name;
}

bool ending_is_stack_overflow(const Ending *ending) {
    return ending->death.fault.signal == SIGSEGV && ending->death.fault.is_near_stack_pointer;
}

static bool is_machinery(const Symbol *symbol) {
    static const char *const prefixes[] = {
        "runtime.", "internal/runtime", "std::",      "<std::",
        "core::",   "<core::",          "<alloc::",   "rust_",
        "__rust",   "__cxa_",           "__cxxabiv1", "__gnu_cxx::__",
    };

    for (size_t i = 0; i < ELEMENTSOF(prefixes); i++)
        if (skip_prefix(symbol->name, prefixes[i]))
            return true;
    return streq(symbol->name, "panic") || symbol_is_in_c_library(symbol) ||
           strstr(symbol->image ?: "", "/libstdc++");
}

/* Printing a panic runs code of all kinds, such as a decompressor for its backtrace. */
static size_t find_start_of_panic(const CallPath *path) {
    for (size_t i = path->frames.count; i-- > 0;) {
        const char *name = path->frames.items[i].symbol->name;

        if (skip_prefix(name, "core::panicking::") ||
            skip_prefix(name, "std::panicking::begin_panic") || streq(name, "runtime.gopanic"))
            return i;
    }
    return 0;
}

/* The call that the program itself made, as to abort(), is kept. */
static size_t find_telling_frame(const CallPath *path) {
    for (size_t i = find_start_of_panic(path); i < path->frames.count; i++)
        if (!is_machinery(path->frames.items[i].symbol))
            return i > 0 ? i - 1 : 0;
    return 0;
}

/* The growth began at the last point with hardly more memory than the least before the peak. */
static void find_growth(const MemoryPoints *points, Ending *ending) {
    MemoryPoint low = {.bytes = UINT64_MAX};
    uint64_t least = UINT64_MAX;

    ARRAY_FOREACH(point, points) {
        least = MIN(least, point->bytes);
        if (point->bytes - least <= least / 8)
            low = *point;
        if (point->bytes >= ending->memory_peak.bytes) {
            ending->memory_before = low;
            ending->memory_peak = *point;
        }
    }
}

/* Recordings from before `death` have the status only in their trigger. */
static ManifestDeath death_of(const Manifest *manifest) {
    const ManifestTrigger *hit = &manifest->trigger;
    ManifestDeath death = manifest->death;

    if (!death.status_known && hit->status_known) {
        death.status_known = true;
        death.exit_code = hit->exit_code;
        death.signal = hit->signal;
    }
    return death;
}

int ending_read(Trace *trace, const TraceProcess *process, Ending *ending) {
    const ManifestDeath *death = &ending->death;

    *ending = (Ending){process, .death = death_of(process->manifest)};
    ending->has_ended = death->status_known || process->manifest->process.exit_ns > 0;
    if (!ending_is_failure(ending))
        return 0;

    ARRAY_FOREACH(thread, &process->manifest->threads)
        if (thread->tid == death->tid &&
            (!ending->thread || thread->start_ns > ending->thread->start_ns))
            ending->thread = thread;
    find_growth(&process->history.memory, ending);

    const HistoryMark *mark =
        ARRAY_FIND(each, &process->history.marks,
                   each->tid == death->tid && each->kind == death->mark &&
                       (each->kind != MARK_FAULT || each->time_ns >= death->fault.time_ns));
    if (!mark)
        return 0;
    if (call_path_name(trace, mark->stack, mark->time_ns, &ending->path) < 0)
        return -ENOMEM;
    if (mark->kind != MARK_FAULT)
        ending->first_telling_frame = find_telling_frame(&ending->path);
    return 0;
}
