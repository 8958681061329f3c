/* ptctl decode: a source's timeline, in a format that other tools read. */
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "client/export/page/page.h"
#include "client/ptctl/reading.h"
#include "client/source/source.h"
#include "common/text.h"

typedef struct Format {
    const char *name;
    ExporterNew *exporter_new;
    const char *extension;  /* Of the default file. Without one, the default is standard output. */
    const char *endings[6]; /* Of the -o that asks for it. */
    bool binary;
    bool gzipped;
    bool is_shared; /* It is made to be passed on, so it has program data only on request. */

    /* In the place of an exporter, for a format that is more than one pass over the timeline. */
    int (*export)(Trace *trace, Output *output, Error *error);
} Format;

static const Format formats[] = {
    {"perfetto",
     perfetto_exporter_new,
     ".pftrace.gz",
     {".pftrace", ".pftrace.gz", ".perfetto-trace", ".perfetto-trace.gz", ".perfetto"},
     .binary = true,
     .gzipped = true},
    {"events", events_exporter_new, NULL, {".jsonl", ".ndjson"}},
    {"svg", svg_exporter_new, ".svg", {".svg"}},
    {"folded", folded_exporter_new, NULL, {".folded", ".collapsed"}},
    {"perf", NULL, ".perf.data", {".data", ".perf"}, .binary = true, .export = perf_export},
    {"pprof",
     pprof_exporter_new,
     ".pprof",
     {".pprof", ".pprof.gz"},
     .binary = true,
     .gzipped = true},
    {"html", NULL, ".html", {".html", ".htm"}, .is_shared = true, .export = page_export},
};

typedef struct Settings {
    DecodeOptions decode; /* First, for decode_options. */
    const char *output;
    const Format *format;
    bool program_data;
    bool json;
} Settings;

typedef struct Result {
    char *path, *format;
    uint64_t bytes;
} Result;

static const Schema result_schema =
    SCHEMA(Result, FIELD(Result, path, "path"), FIELD(Result, format, "format"),
           FIELD(Result, bytes, "bytes"));

static const char *format_choices(size_t index) {
    return index < ELEMENTSOF(formats) ? formats[index].name : NULL;
}

static int option_format(const char *value, void *member, Error *error) {
    int index = option_choose(format_choices, value, error);

    *(const Format **)member = &formats[MAX(index, 0)];
    return index;
}

static bool has_ending(const char *path, const char *ending) {
    size_t length = strlen(path);

    return length >= strlen(ending) && strcasecmp(path + length - strlen(ending), ending) == 0;
}

/* NULL if no format has that ending. */
static const Format *format_for(const char *path) {
    for (const Format *format = formats; format < formats + ELEMENTSOF(formats); format++)
        for (const char *const *ending = format->endings; *ending; ending++)
            if (has_ending(path, *ending))
                return format;
    return NULL;
}

static const Option options[] = {
    {"output", "FILE", "Write to FILE, or with - to standard output", option_string,
     offsetof(Settings, output), 'o'},
    {"format", "FORMAT", "perfetto, html, svg, pprof, folded, events or perf (default: by FILE)",
     option_format, offsetof(Settings, format), .choices = format_choices},
    {"program-data", NULL, "Put process titles and argument registers in an html page", option_flag,
     offsetof(Settings, program_data)},
    {"json", NULL, "Describe the written file in JSON", option_flag, offsetof(Settings, json)},
    {0},
};

static const Usage usage = {
    .command = "ptctl decode",
    .operands = "SOURCE...",
    .summary =
        "Turn a recording into a timeline (the default), a page, a picture or another tool's format.\n"
        "Without -o, folded and events go to standard output, and the rest to a file here, named\n"
        "after SOURCE.\n" SOURCES_HELP,
    .example = "ptctl decode latest -o incident.html",
    .options = {options, decode_options},
    .choices = recording_choices,
};

static bool is_stdout(const char *path) {
    struct stat file, out;

    if (streq(path, "-"))
        return true;
    return stat(path, &file) == 0 && fstat(STDOUT_FILENO, &out) == 0 && file.st_dev == out.st_dev &&
           file.st_ino == out.st_ino;
}

/* The file to write, or NULL for standard output. */
static int choose_path(const char *source, const Settings *settings, char **ret) {
    if (settings->output)
        return text_assign(ret, is_stdout(settings->output) ? NULL : settings->output);
    if (!settings->format->extension)
        return text_assign(ret, NULL);

    if (streq(source, "-"))
        source = "stdin";

    /* Resolved, because "." and "recording/" have names too. */
    _cleanup_free_ char *resolved = realpath(source, NULL);
    *ret = text_format("./%s%s", path_basename(resolved ?: source), settings->format->extension);
    return *ret ? 0 : -ENOMEM;
}

static int print_result(const char *path, const Settings *settings, const Output *output) {
    Result result = {(char *)path, (char *)settings->format->name, output->bytes_written};

    if (settings->json)
        return json_print(schema_write(&result_schema, &result));

    _cleanup_free_ char *shown = isatty(STDOUT_FILENO) ? text_to_printable(path) : strdup(path);
    if (!shown)
        return -ENOMEM;

    puts(shown);
    return 0;
}

static int export(Trace *trace, const Format *format, Output *output, Error *error) {
    if (format->binary && isatty(output->fd))
        return error_set(error, -EINVAL,
                         "will not write binary data to a terminal; redirect it, or use -o FILE");
    if (format->exporter_new)
        return export_timeline(trace, format->exporter_new, output, error);

    show_progress(trace);
    return format->export(trace, output, error);
}

/*
 * Reading symbols and code fills the heap once, and faulting that in by small pages takes a fifth
 * of the time. This costs memory, so it is not for a process that is short of it.
 */
static void put_heap_on_huge_pages(void) {
    enum { HEAP_BYTES = 256 * MIB, LARGEST_BLOCK = 16 * MIB, PAGE_MASK = 4 * KIB - 1 };
    struct rlimit data, all;

    if (getrlimit(RLIMIT_DATA, &data) < 0 || data.rlim_cur != RLIM_INFINITY ||
        getrlimit(RLIMIT_AS, &all) < 0 || all.rlim_cur != RLIM_INFINITY)
        return;

    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, LARGEST_BLOCK);
    mallopt(M_TRIM_THRESHOLD, 2 * HEAP_BYTES);

    /* Grows the heap in one step, so that the advice covers it. */
    char *start = sbrk(0);
    mallopt(M_TOP_PAD, HEAP_BYTES);
    void *volatile grower = malloc(LARGEST_BLOCK / 2);
    free(grower);
    mallopt(M_TOP_PAD, MIB);

    start -= (uintptr_t)start & PAGE_MASK;
    madvise(start, (size_t)((char *)sbrk(0) - start), MADV_HUGEPAGE);
}

static int decode(const Sources *sources, const Settings *settings, Error *error) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    _cleanup_free_ char *path = NULL;
    _cleanup_(output_clear) Output output = OUTPUT_INIT;

    put_heap_on_huge_pages();
    int r = sources_open(&sources->paths, &settings->decode, &trace, error);
    if (r < 0)
        return r;
    if (choose_path(sources->name, settings, &path) < 0)
        return error_oom(error);

    Packing gzip = gzip_packing(&settings->decode);
    r = output_open(&output, path, settings->format->gzipped ? gzip : PACKING_NONE, error);
    if (r < 0)
        return r;

    r = export(trace, settings->format, &output, error);
    if (r < 0)
        return r;

    print_trace_warnings(trace);
    return path && print_result(path, settings, &output) < 0 ? error_oom(error) : 0;
}

int command_decode(int argc, char **argv) {
    Settings settings = {0};
    const Sources *sources = source_operands(&usage, options_parse(&usage, argc, argv, &settings));
    Error error;

    const char *path = settings.output ?: "";
    const Format *chosen = settings.format ?: format_for(path);
    settings.format = chosen ?: &formats[0];
    settings.decode.withholds_program_data = settings.format->is_shared && !settings.program_data;
    survive_failed_writes();

    int r = decode(sources, &settings, &error);
    if (r >= 0 && !chosen && strchr(path_basename(path), '.'))
        print_note("no format goes by the ending of '%s', so it is in Perfetto's; --format chooses",
                   path_basename(path));
    return conclude(r, &error);
}
