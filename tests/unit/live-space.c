#include "tests/unit/live-space.h"

#include <fcntl.h>

#include "tests/support/support.h"

static void release_trace(void *trace) {
    trace_free(trace);
}

static Trace *trace_of(Region *regions, const char *const *files, size_t count) {
    AddressSpace *space;
    Trace *trace;

    cr_assert_eq(trace_new(&trace), 0);
    at_teardown(release_trace, trace);
    for (size_t i = 0; i < count; i++) {
        _cleanup_close_ int fd = open(files[i], O_RDONLY | O_CLOEXEC);

        cr_assert_eq(image_new(fd, files[i], &regions[i].image), 0, "%s", files[i]);
        cr_assert_eq(ARRAY_PUSH(&trace->images, regions[i].image), 0);
    }
    cr_assert_eq(address_space_new(trace->symbols, regions, count, &space), 0);
    cr_assert_eq(ARRAY_PUSH(&trace->spaces, space), 0);
    return trace;
}

Trace *trace_of_file(const char *path) {
    return trace_of(&(Region){.end = GIB, .path = path}, &path, 1);
}

static const char *save_memory(pid_t pid, const Region *region) {
    _cleanup_close_ int fd = open(format("/proc/%d/mem", pid), O_RDONLY | O_CLOEXEC);
    size_t size = region->end - region->start;
    _cleanup_free_ void *bytes = malloc(size);
    const char *file = scratch(format("memory-%d", pid));

    cr_assert_eq(pread(fd, bytes, size, (off_t)region->start), (ssize_t)size);
    write_file(file, bytes, size);
    return file;
}

Trace *trace_of_process(pid_t pid) {
    enum { MAX_REGIONS = 128 };
    char *maps = read_text(format("/proc/%d/maps", pid));
    const char *files[MAX_REGIONS];
    Region regions[MAX_REGIONS];
    size_t count = 0;

    for (char *line; (line = strsep(&maps, "\n")) && count < MAX_REGIONS;) {
        const char *path = strchr(line, '/') ?: strstr(line, "[vdso]");
        Region *region = &regions[count];
        if (!path || !strstr(line, " r-xp "))
            continue;

        *region = (Region){.start = strtoull(line, &line, 16), .path = path};
        region->end = strtoull(line + 1, &line, 16);
        region->offset = strtoull(line + strlen(" r-xp "), NULL, 16);
        files[count++] = *path == '/' ? path : save_memory(pid, region);
    }
    return trace_of(regions, files, count);
}
