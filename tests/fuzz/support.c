#include "tests/fuzz/support.h"

#include <limits.h>

#include "client/decode/decoders.h"
#include "client/source/source.h"
#include "client/timeline/timeline.h"
#include "common/io.h"

static char directory[PATH_MAX];

void fuzz_fail(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: required: %s\n", file, line, condition);
    abort();
}

static void remove_directory(void) {
    remove_tree_at(AT_FDCWD, directory);
}

const char *fuzz_directory(void) {
    if (!*directory) {
        snprintf(directory, sizeof(directory), "%s/fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        REQUIRE(mkdtemp(directory));
        atexit(remove_directory);
    }
    return directory;
}

const char *fuzz_write(const char *name, Bytes content) {
    static char path[PATH_MAX + NAME_MAX];

    snprintf(path, sizeof(path), "%s/%s", fuzz_directory(), name);
    unlink(path); /* Some file systems go to the disk for a file that is truncated. */

    _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0 && write_all(fd, content.data, content.size) >= 0);
    return path;
}

Bytes fuzz_next_part(Bytes *input) {
    static const char divider[] = "\n====\n";
    const uint8_t *end = memmem(input->data, input->size, divider, strlen(divider));
    Bytes part = {input->data, end ? (size_t)(end - input->data) : input->size};
    size_t used = part.size + (end ? strlen(divider) : 0);

    *input = (Bytes){input->data + used, input->size - used};
    return part;
}

void fuzz_touch(Bytes bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        (void)((const volatile uint8_t *)bytes.data)[i];
}

typedef struct Checker {
    SliceSink sink;
    ARRAY(const Symbol *) open;
    uint64_t time_ns;
} Checker;

static int check_all_closed(SliceSink *sink, _unused_ Error *error) {
    REQUIRE(CONTAINER_OF(sink, Checker, sink)->open.count == 0);
    return 0;
}

static int check_track(SliceSink *sink, _unused_ const Track *track, Error *error) {
    CONTAINER_OF(sink, Checker, sink)->time_ns = 0;
    return check_all_closed(sink, error);
}

static int check_slices(SliceSink *sink, const SliceEvent *events, size_t count,
                        _unused_ Error *error) {
    Checker *checker = CONTAINER_OF(sink, Checker, sink);

    for (const SliceEvent *event = events; event < events + count; event++) {
        REQUIRE(event->time_ns >= checker->time_ns);
        checker->time_ns = event->time_ns;

        if (event->kind == SLICE_BEGIN) {
            REQUIRE(event->symbol && event->depth == checker->open.count);
            REQUIRE(ARRAY_PUSH(&checker->open, event->symbol) >= 0);
        } else if (event->kind == SLICE_END) {
            REQUIRE(checker->open.count > 0 && event->depth == --checker->open.count);
            REQUIRE(event->symbol == checker->open.items[event->depth]);
        } else if (event->kind == SLICE_GAP) {
            REQUIRE(event->cause && event->until_ns >= event->time_ns);
            REQUIRE(event->depth == checker->open.count);
        } else if (event->kind == SLICE_TOTAL) {
            REQUIRE(event->until_ns >= event->time_ns && event->depth + 1 == checker->open.count);
            checker->time_ns = event->until_ns;
        }
    }
    return 0;
}

void fuzz_decode(Trace *trace) {
    Checker checker = {.sink = {check_track, check_slices, check_all_closed}};
    Error error = {0};

    trace->decoders = decoders;
    REQUIRE(timeline_write(trace, &checker.sink, &error) >= 0 || *error.text);
    array_clear(&checker.open);
}

void fuzz_source(const char *path) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    Error error = {0};

    if (source_open(path, &(DecodeOptions){.symfs = fuzz_directory(), .jobs = 1}, &trace, &error) >=
        0)
        fuzz_decode(trace);
    else
        REQUIRE(*error.text);
}
