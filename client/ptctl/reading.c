#include "client/ptctl/reading.h"

#include <fnmatch.h>
#include <signal.h>
#include <sys/stat.h>

#include "client/decode/decoders.h"
#include "client/timeline/timeline.h"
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

const Option decode_options[] = {
    {"thread", "TID,...", "Keep only these threads; may be repeated", option_threads,
     offsetof(DecodeOptions, threads)},
    {"engine", "NAME", "Keep only what this engine recorded", option_engine,
     offsetof(DecodeOptions, engine), .choices = track_engine},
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
     option_decoder, offsetof(DecodeOptions, decoder), .choices = decoder_choices},
    {"jobs", "N", "Use N threads (default: one for each CPU)", option_count,
     offsetof(DecodeOptions, jobs)},
    {0},
};

static bool looks_like_recording_name(const char *word) {
    return fnmatch("[0-9]*T[0-9]*Z-*", word, FNM_PATHNAME) == 0;
}

int source_resolve(const char *socket, const char *word, char **ret, Error *error) {
    _cleanup_(recordings_reply_clear) RecordingsReply reply = {0};
    bool latest = strcasecmp(word, SOURCE_LATEST) == 0;
    struct stat status;

    if ((!latest && !looks_like_recording_name(word)) || lstat(word, &status) == 0)
        return text_assign(ret, word) < 0 ? error_oom(error) : 0;

    RecordingsRequest which = {latest ? NULL : (char *)word, .latest = true};
    int r = remote_call(&(Remote){socket}, "Recordings", &recordings_request_schema, &which,
                        &recordings_reply_schema, &reply, error);
    if (r == -EREMOTEIO) /* An older daemon can only list them all. */
        r = remote_call(&(Remote){socket}, "Recordings", &empty_schema, NULL,
                        &recordings_reply_schema, &reply, error);
    if (r < 0)
        return error_set(error, r, "cannot look up '%s': %s", word, error->text);

    for (size_t i = reply.recordings.count; i-- > 0;) {
        RecordingInfo *recording = &reply.recordings.items[i];

        if (latest || streq(path_basename(recording->path), word)) {
            *ret = TAKE_PTR(recording->path);
            return 0;
        }
    }
    if (latest)
        return error_set(error, -ENOENT, "there are no recordings; 'ptctl snapshot' makes one");
    return error_set(error, -ENOENT, "there is no recording '%s'; 'ptctl recordings' lists them",
                     word);
}

const char *source_path_of(const char *word) {
    static Strings paths;
    char *path = NULL;
    Error error;

    int r = ARRAY_RESERVE(&paths, 1) < 0 ? error_oom(&error)
                                         : source_resolve(NULL, word, &path, &error);
    if (r < 0)
        exit(fail(&error));
    return paths.items[paths.count++] = path;
}

const char *source_operand(const Usage *usage, Operands operands) {
    if (operands.count == 0)
        exit(usage_error(usage, "name a recording; 'ptctl recordings' lists them"));
    if (operands.count > 1)
        exit(usage_error(usage, "one source at a time: '%s' is a second", operands.items[1]));
    return source_path_of(operands.items[0]);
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
        if (gap_is_loss(gap->kind) && !strings_contain(&trace->manifest.notes, gap->cause))
            strings_add(&losses, "the recording is incomplete: %s", gap->cause);

    warn_of_useless_symfs(trace->options.symfs);
    print_notes(&trace->manifest.notes);
    print_notes(&losses);
    print_notes(&trace->warnings);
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
