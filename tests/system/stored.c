#include "tests/system/stored.h"

#include <glob.h>

#include "common/io.h"
#include "proto/manifest.h"

char *stored_path(const char *below) {
    return scratch(format("store/%u/%s", geteuid(), below));
}

size_t stored_count(const char *pattern) {
    _cleanup_(globfree) glob_t found = {0};

    glob(stored_path(pattern), 0, NULL, &found);
    return found.gl_pathc;
}

uint64_t stored_bytes(void) {
    return strtoull(ok(run("du", "-s", "--block-size=1", stored_path(""))), NULL, 10);
}

bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

void assert_whole(const char *recording) {
    _cleanup_close_ int dir_fd = open(recording, O_PATH | O_CLOEXEC);
    _cleanup_(manifest_clear) Manifest manifest = {0};
    Error error;

    cr_assert_geq(manifest_load(dir_fd, &manifest, &error), 0, "%s: %s", recording, error.text);
    cr_assert_gt(manifest.files.count, 0);
    ARRAY_FOREACH(file, &manifest.files) {
        _cleanup_close_ int fd = openat(dir_fd, file->path, O_RDONLY | O_CLOEXEC);
        _cleanup_(unmap_file) Bytes bytes = {0};

        if (map_file(fd, &bytes) < 0 || bytes.size != file->size ||
            !streq(checksum_of(bytes).text, file->checksum))
            cr_assert_fail("%s/%s is missing or damaged", recording, file->path);
    }
}
