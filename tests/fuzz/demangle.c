/* A symbol's name. */
#include "common/symbols/demangle.h"

#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_free_ char *name = strndup((const char *)data, size);
    Demangled buffer;

    REQUIRE(name);
    const char *readable = demangle(name, &buffer);
    REQUIRE(readable == name || (*readable && strlen(readable) <= buffer.length));
    return 0;
}
