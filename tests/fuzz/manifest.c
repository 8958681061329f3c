/* manifest.json. Whatever loads must survive being saved and loaded again. */
#include "common/io.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(manifest_clear) Manifest manifest = {0}, again = {0};
    _cleanup_close_ int dir_fd = open(fuzz_directory(), O_PATH | O_CLOEXEC);
    Error error = {0};

    const char *path = fuzz_write(MANIFEST_FILE, (Bytes){data, size});
    if (manifest_load(dir_fd, &manifest, &error) < 0) {
        REQUIRE(*error.text);
        return 0;
    }

    REQUIRE(unlink(path) == 0);
    REQUIRE(manifest_save(&manifest, dir_fd, &error) >= 0);
    REQUIRE(manifest_load(dir_fd, &again, &error) >= 0);
    REQUIRE(again.threads.count == manifest.threads.count);
    REQUIRE(again.frozen_at.ns == manifest.frozen_at.ns);
    return 0;
}
