#include "client/ptctl/reading.h"

#include <signal.h>
#include <sys/stat.h>

#include "client/decode/decoders.h"
#include "client/timeline/timeline.h"
#include "client/trace/name-notes.h"
#include "common/text.h"

enum { MAX_NOTES_OF_A_KIND = 10 };

static const char *decoder_choices(size_t index) {
    return (const char *[]){[DECODER_AUTO] = "auto", [DECODER_LIBIPT] = "libipt", NULL}[index];
}

static int option_decoder(const char *value, void *member, Error *error) {
    int index = option_choose(decoder_choices, value, error);

    *(DecoderChoice *)member = (DecoderChoice)MAX(index, 0);
    return index;
}

static int option_engine(const char *value, void *member, Error *error) {
    int index = option_choose(track_engine, value, error);

    *(const char **)member = track_engine(MAX(index, 0));
    return index;
}

static int add_thread_name(ThreadChoice *choice, const char *name, Error *error) {
    if (choice->name_count == ELEMENTSOF(choice->names))
        return error_set(error, -E2BIG, "at most %zu names can be given", choice->name_count);
    if (strlen(name) >= sizeof(*choice->names))
        return error_set(error, -EINVAL, "'%s' is too long for a thread's name", name);

    snprintf(choice->names[choice->name_count++], sizeof(*choice->names), "%s", name);
    return 0;
}

/* A name may have spaces, so only commas end it. */
static int option_ids_or_names(const char *value, void *member, Error *error) {
    _cleanup_free_ char *copy = strdup(value);
    int r = copy ? 0 : error_oom(error);

    if (!value[strspn(value, ", \t\r\n")])
        return option_threads(value, member, error);
    for (char *word, *rest = copy; r >= 0 && (word = strtok_r(rest, ",", &rest));)
        if (*(word = text_trim(word)))
            r = word[strspn(word, "0123456789+- \t\r\n")] ? add_thread_name(member, word, error)
                                                          : option_threads(word, member, error);
    return r;
}

static int option_time(const char *value, void *member, Error *error) {
    Moment moment = {ON_WALL_CLOCK};
    const char *rest = wall_time_scan(value + strspn(value, " \t"), &moment.wall_time);

    if (!rest && !strchr(value, ':'))
        return option_moment(value, member, error);
    if (!rest || *rest)
        return error_set(
            error, -EINVAL,
            "'%s' is not a time such as 14:54:23.180 (in UTC) or 2026-12-25T15:54:23+01:00", value);
    *(Moment *)member = moment;
    return 0;
}

const Option decode_options[] = {
    {"thread", "TID|NAME,...", "Keep only these threads; may be repeated", option_ids_or_names,
     offsetof(DecodeOptions, threads)},
    {"engine", "NAME", "Keep only what this engine recorded", option_engine,
     offsetof(DecodeOptions, engine), .choices = track_engine},
    {"from", "TIME", "Begin at 14:54:23 (UTC), 1.5ms in, -2ms from the end, or @TS", option_time,
     offsetof(DecodeOptions, from)},
    {"to", "TIME", "End there, likewise", option_time, offsetof(DecodeOptions, to)},
    {"min-duration", "DURATION", "Leave out calls that are shorter", option_duration,
     offsetof(DecodeOptions, min_duration_ns)},
    {"symfs", "DIR", "Look for binaries and debug files below DIR", option_string,
     offsetof(DecodeOptions, symfs)},
    {"perf-map", "FILE", "Name JIT code from this map", option_string,
     offsetof(DecodeOptions, perf_map)},
    {"inline", NULL, "Show inlined functions in PT timelines (slow)", option_flag,
     offsetof(DecodeOptions, inline_frames)},
    {"decoder", "WHICH", "auto (the default), or libipt for the reference decoder alone",
     option_decoder, offsetof(DecodeOptions, decoder), .choices = decoder_choices},
    {"jobs", "N", "Use N threads (default: one for each CPU)", option_count,
     offsetof(DecodeOptions, jobs)},
    {0},
};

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

/* Without memory for a note, the others are still worth printing. */
static void list_shortfalls(const Manifest *manifest, Strings *notes, Strings *losses) {
    ARRAY_FOREACH(note, &manifest->notes)
        strings_add(notes, "%s", *note);
    ARRAY_FOREACH(mapping, &manifest->mappings)
        if (!mapping->image && mapping->missing)
            strings_add(losses, "the recording has no copy of %s: %s", mapping->path,
                        mapping->missing);
    ARRAY_FOREACH(gap, &manifest->gaps)
        if (gap_is_loss(gap->kind) && !strings_contain(&manifest->notes, gap->cause))
            strings_add(losses, "the recording is incomplete: %s", gap->cause);
}

void print_trace_warnings(const Trace *trace) {
    _cleanup_(strings_clear) Strings notes = {0}, losses = {0}, names = {0};

    ARRAY_FOREACH(process, &trace->processes)
        list_shortfalls(process->manifest, &notes, &losses);
    warn_of_useless_symfs(trace->options.symfs);
    print_notes(&notes);
    print_notes(&losses);
    print_notes(&trace->warnings);
    name_notes_list(trace, &names);
    print_notes(&names);
}

void show_progress(Trace *trace) {
    trace->options.progress = isatty(STDERR_FILENO) ? stderr : NULL;
}

Packing gzip_packing(const DecodeOptions *options) {
    return decode_options_jobs(options) > 1 ? PACKING_GZIP_THREADED : PACKING_GZIP;
}

int export_timeline(Trace *trace, ExporterNew *exporter_new, Output *output, Error *error) {
    _cleanup_(slice_sink_freep) SliceSink *exporter = NULL;

    if (exporter_new(trace, output, &exporter) < 0)
        return error_oom(error);
    if (!isatty(output->fd))
        show_progress(trace);

    int r = timeline_write(trace, exporter, error);
    return r < 0 ? r : output_commit(output, error);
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
