#include "client/ptctl/reading.h"

#include <signal.h>
#include <sys/stat.h>

#include "client/ptctl/commands.h"
#include "client/ptctl/selection-options.h"
#include "common/text.h"

enum { MAX_NOTES_OF_A_KIND = 10 };

static int option_decoder(const char *value, void *member, Error *error) {
    bool libipt = strcasecmp(value, "libipt") == 0;

    if (!libipt && strcasecmp(value, "auto") != 0)
        return error_set(error, -EINVAL, "'%s' is not one of auto, libipt", value);
    *(DecoderChoice *)member = libipt ? DECODER_LIBIPT : DECODER_AUTO;
    return 0;
}

const Option decode_options[] = {
    {"thread", "TID,...", "Keep only these threads; may be repeated", option_threads,
     offsetof(DecodeOptions, threads)},
    {"from", "TIME", "Begin at 1.5ms after the start, -2ms before the end, or @TS", option_moment,
     offsetof(DecodeOptions, from)},
    {"to", "TIME", "End there, likewise", option_moment, offsetof(DecodeOptions, to)},
    {"min-duration", "DURATION", "Leave out calls that are shorter", option_duration,
     offsetof(DecodeOptions, min_duration_ns)},
    {"symfs", "DIR", "Look for binaries and debug files below DIR", option_string,
     offsetof(DecodeOptions, symfs)},
    {"perf-map", "FILE", "Name JIT code from this map", option_string,
     offsetof(DecodeOptions, perf_map)},
    {"inline", NULL, "Show inlined functions in PT timelines (slow)", option_flag,
     offsetof(DecodeOptions, inline_frames)},
    {"decoder", "WHICH", "auto (the default), or libipt for the reference decoder alone",
     option_decoder, offsetof(DecodeOptions, decoder)},
    {"jobs", "N", "Use N threads (default: one for each CPU)", option_count,
     offsetof(DecodeOptions, jobs)},
    {0},
};

const char *source_operand(const Usage *usage, Operands operands) {
    if (operands.count == 0)
        exit(usage_error(usage, "name a recording; 'ptctl recordings' lists them"));
    if (operands.count > 1)
        exit(usage_error(usage, "one source at a time: '%s' is a second", operands.items[1]));
    return operands.items[0];
}

/* Prints each distinct note once, and only so many. */
static void print_notes(const Strings *notes) {
    const char *printed[MAX_NOTES_OF_A_KIND];
    size_t count = 0, more = 0;

    ARRAY_FOREACH(note, notes) {
        bool repeated = false;

        for (size_t i = 0; i < count; i++)
            repeated |= streq(printed[i], *note);
        if (!repeated && count < ELEMENTSOF(printed))
            print_note("%s", printed[count++] = *note);
        else
            more += !repeated;
    }
    if (more > 0)
        print_note("and %zu more of the kind", more);
}

static void warn_of_useless_symfs(const char *symfs) {
    struct stat status;

    if (symfs && stat(symfs, &status) < 0)
        print_note("--symfs %s: %s", symfs, strerror(errno));
    else if (symfs && !S_ISDIR(status.st_mode))
        print_note("--symfs %s: %s", symfs, strerror(ENOTDIR));
}

void print_trace_warnings(const Trace *trace) {
    _cleanup_(strings_clear) Strings losses = {0};

    /* Without memory for a note, the others are still worth printing. */
    ARRAY_FOREACH(mapping, &trace->manifest.mappings)
        if (!mapping->image && mapping->missing)
            strings_add(&losses, "the recording has no copy of %s: %s", mapping->path,
                        mapping->missing);
    ARRAY_FOREACH(gap, &trace->manifest.gaps)
        if (gap->kind != GAP_PT_PAUSED)
            strings_add(&losses, "the recording is incomplete: %s", gap->cause);

    warn_of_useless_symfs(trace->options.symfs);
    print_notes(&trace->manifest.notes);
    print_notes(&losses);
    print_notes(&trace->warnings);
}

void show_progress(Trace *trace) {
    trace->options.progress = isatty(STDERR_FILENO) ? stderr : NULL;
}

void survive_failed_writes(void) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int conclude(int r, Error *error) {
    if (r >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        r = error_set_errno(error, negative_errno(), "cannot write to standard output");

    /* Whoever closed the pipe, such as head(1), has all that they wanted. */
    return r >= 0 || r == -EPIPE ? EXIT_SUCCESS : fail(error);
}
