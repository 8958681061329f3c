#include "tests/unit/history-fixture.h"

#include "client/report/report.h"
#include "client/source/source.h"
#include "client/timeline/timeline.h"
#include "common/io.h"
#include "tests/unit/slice-log.h"

Manifest fixture_manifest = {
    .version = 2,
    .session = "history",
    .reason = "test",
    .host = {"host", "kernel", {"GenuineIntel"}},
    .tsc.mult = 1,
    .sample.frequency = 1000,
    .process = {FIXTURE_PID, FIXTURE_PID, .name = "history"},
};
DecodeOptions fixture_options;
Buffer fixture_entries;

#define SAMPLE_REACH_NS (500 * NS_PER_US)

HistoryTables fixture_tables = {SAMPLE_REACH_NS};
static size_t stream_offset; /* Of the latest, within the entries. */
static uint64_t at_ns;
static const char *recording_name = "recording";
static Strings paths;

static void end_stream(void) {
    if (fixture_tables.streams.count > 0)
        fixture_tables.streams.items[fixture_tables.streams.count - 1].entries.size =
            fixture_entries.count - stream_offset;
}

void given_stream(pid_t tid, uint64_t start_us) {
    end_stream();
    stream_offset = fixture_entries.count;
    at_ns = start_us * NS_PER_US;
    cr_assert_eq(ARRAY_PUSH(&fixture_tables.streams, (HistoryStream){tid, at_ns}), 0);
}

void given_thread(pid_t tid, uint64_t start_us, uint64_t end_us) {
    ManifestThread thread = {tid, format("thread-%d", tid), format(THREADS_DIRECTORY "/%d", tid),
                             start_us * NS_PER_US, end_us * NS_PER_US};

    cr_assert_eq(ARRAY_PUSH(&fixture_manifest.threads, thread), 0);
    fixture_manifest.frozen_at.ns = MAX(fixture_manifest.frozen_at.ns, thread.end_ns);
}

static uint32_t extend(uint32_t parent, uint64_t word) {
    const ChainLink *known =
        ARRAY_FIND(link, &fixture_tables.links, link->parent == parent && link->word == word);

    if (known)
        return (uint32_t)(known - fixture_tables.links.items) + 1;
    cr_assert_eq(ARRAY_PUSH(&fixture_tables.links, (ChainLink){word, parent}), 0);
    return (uint32_t)fixture_tables.links.count;
}

uint32_t stack_chain(const char *letters) {
    uint32_t chain = 0;

    for (; *letters; letters++)
        chain = extend(chain, *letters == '?'   ? FRAMES_CUT_OFF
                              : *letters == '_' ? FRAMES_SKIPPED
                                                : (uint64_t)(*letters - 'a' + 0xa));
    return chain;
}

uint32_t text_chain(const char *text) {
    uint32_t chain = 0;

    for (size_t at = 0; at < strlen(text); at += sizeof(uint64_t)) {
        uint64_t word = 0;

        memcpy(&word, text + at, strnlen(text + at, sizeof(word)));
        chain = extend(chain, word);
    }
    return chain;
}

void given_entry(HistoryEntry entry) {
    if (history_entry_append(&fixture_entries, &at_ns, &entry) < 0)
        cr_assert_fail("no memory");
}

void given_file(const char *path, Bytes bytes) {
    const char *file = scratch(format("%s/%s", recording_name, path));
    Checksum checksum = checksum_of(bytes);

    cr_assert_eq(
        make_directories(format("%.*s", (int)(path_basename(file) - file - 1), file), 0700), 0);
    write_file(file, bytes.data, bytes.size);
    cr_assert_eq(manifest_add_file(&fixture_manifest, path, bytes.size, &checksum), 0);
}

const char *fixture_write(void) {
    const char *directory = scratch(recording_name);
    Error error;

    if (access(format("%s/" MANIFEST_FILE, directory), F_OK) == 0)
        return directory;

    end_stream();
    cr_assert_eq(make_directories(directory, 0700), 0);
    if (fixture_tables.streams.count > 0 &&
        !ARRAY_FIND(file, &fixture_manifest.files, streq(file->path, HISTORY_FILE))) {
        cr_assert_eq(history_tables_append(&fixture_entries, &fixture_tables), 0);
        given_file(HISTORY_FILE, buffer_bytes(&fixture_entries));
    }

    _cleanup_close_ int dir_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cr_assert_eq(manifest_save(&fixture_manifest, dir_fd, &error), 0, "%s", error.text);
    return directory;
}

const Strings *fixture_paths(void) {
    const char *path = fixture_write();

    cr_assert(strings_contain(&paths, path) || strings_add(&paths, "%s", path) >= 0);
    return &paths;
}

void given_next_recording(void) {
    if (fixture_manifest.threads.count == 0)
        return;

    recording_name = format("recording-%zu", fixture_paths()->count);

    const Manifest last = fixture_manifest;
    array_clear(&fixture_manifest.threads);
    array_clear(&fixture_manifest.mappings);
    ARRAY_FOREACH(file, &fixture_manifest.files) {
        free(file->path);
        free(file->checksum);
    }
    array_clear(&fixture_manifest.files);
    history_tables_clear(&fixture_tables);
    array_clear(&fixture_entries);
    fixture_manifest = (Manifest){.version = last.version,
                                  .session = last.session,
                                  .reason = last.reason,
                                  .host = last.host,
                                  .tsc = last.tsc,
                                  .sample = last.sample};
    fixture_tables = (HistoryTables){SAMPLE_REACH_NS};
}

static void release_trace(void *trace) {
    trace_free(trace);
}

Trace *fixture_open(void) {
    Trace *trace;
    Error error;

    cr_assert_eq(sources_open(fixture_paths(), &fixture_options, &trace, &error), 0, "%s",
                 error.text);
    return at_teardown(release_trace, trace);
}

const char *fixture_slices(void) {
    SliceLog *log = slice_log_new();
    Error error;

    cr_assert_eq(timeline_write(fixture_open(), &log->sink, &error), 0, "%s", error.text);
    ARRAY_FOREACH(slice, &log->slices) {
        slice->time_ns /= NS_PER_US;
        slice->until_ns /= NS_PER_US;
    }

    char *text = format("%s", slice_log_text(log));
    for (char *at; (at = strstr(text, "0x"));)
        memmove(at, at + 2, strlen(at + 2) + 1);
    return text;
}

static void release_report(void *report) {
    report_clear(report);
    free(report);
}

static Report *build_report(bool with_tree) {
    Trace *trace = fixture_open();
    Report *report = at_teardown(release_report, malloc(sizeof(*report)));
    Error error;

    report_init(report, trace, with_tree);
    cr_assert_eq(report_build(report, &error), 0, "%s", error.text);
    return report;
}

json_object *fixture_report(void) {
    _cleanup_json_ json_object *json = report_to_json(build_report(true));

    return parse_json(json_to_line(json));
}

const char *fixture_report_text(void) {
    Screen screen = screen_open(fopen(scratch("report"), "we"));

    report_print(build_report(false), 10, &screen);
    fclose(screen.out);
    return read_text(scratch("report"));
}
