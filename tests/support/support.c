/* Teardown and files. */
#include "tests/support/support.h"

#include <stdarg.h>
#include <sys/stat.h>

#include "common/io.h"

typedef struct Release {
    void (*function)(void *);
    void *object;
} Release;

static ARRAY(Release) releases;

void *at_teardown(void (*release)(void *), void *object) {
    if (!object || ARRAY_PUSH(&releases, (Release){release, object}) < 0)
        abort();
    return object;
}

void support_teardown(void) {
    while (releases.count > 0) {
        Release release = releases.items[--releases.count];

        release.function(release.object);
    }
    array_clear(&releases);
}

char *format(const char *pattern, ...) {
    va_list arguments;
    char *text;

    va_start(arguments, pattern);
    int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    return at_teardown(free, length < 0 ? NULL : text);
}

static void remove_directory(void *path) {
    remove_tree_at(AT_FDCWD, path);
}

char *scratch(const char *name) {
    static char *directory;

    if (!directory) {
        directory = format("%s/pttrace-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        cr_assert(mkdtemp(directory), "cannot create %s: %s", directory, strerror(errno));
        at_teardown(remove_directory, directory);
        cr_assert_eq(chmod(directory, 0755), 0);
    }
    return format("%s/%s", directory, name);
}

char *build_path(const char *relative) {
    return format("%s/%s", getenv("PTTRACE_BUILD_DIR") ?: BUILD_DIR, relative);
}

char *source_path(const char *relative) {
    return format("%s/%s", SOURCE_DIR, relative);
}

char *product(const char *name) {
    const char *installed = getenv("PTTRACE_BIN_DIR");

    if (installed)
        return format("%s/%s", installed, name);
    if (streq(name, "pttrace-alerts"))
        return build_path("client/alerts/pttrace-alerts");
    if (streq(name, "ptctl"))
        return build_path("client/ptctl/ptctl");
    return format("%s/%s", getenv("PTTRACE_DAEMON_DIR") ?: build_path("daemon"), name);
}

void skip_under_asan(void) {
#ifdef __SANITIZE_ADDRESS__
    cr_skip_test("too slow to repeat under ASan");
#endif
}

void pause_or_give_up(uint64_t began_ns, const char *condition) {
    if (clock_ns(CLOCK_MONOTONIC) - began_ns > PATIENCE_S * NS_PER_S)
        cr_assert_fail("waited in vain for %s", condition);
    nanosleep(&(struct timespec){.tv_nsec = 50 * NS_PER_MS}, NULL);
}

char *program(const char *name) {
    return build_path(format("tests/programs/%s", name));
}

static Bytes read_descriptor(int fd) {
    Buffer buffer = {0};

    cr_assert_eq(read_to_end(fd, SIZE_MAX, &buffer), 0);
    at_teardown(free, buffer.items);
    return buffer_bytes(&buffer);
}

Bytes read_file(const char *path) {
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

    cr_assert_geq(fd, 0, "cannot open %s: %s", path, strerror(errno));
    return read_descriptor(fd);
}

char *read_text(const char *path) {
    return (char *)read_file(path).data;
}

void write_file(const char *path, const void *data, size_t size) {
    _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    cr_assert_geq(fd, 0, "cannot create %s: %s", path, strerror(errno));
    cr_assert_eq(write_all(fd, data, size), 0);
}

void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

void remove_from_store(const char *path) {
    cr_assert_eq(access(path, F_OK), 0, "there is no %s", path);
    AWAIT(run("rm", "-rf", path).status == 0);
}
