/* A .debug_line section. */
#include "common/symbols/line-index.h"

#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(array_clear) CodeRanges ranges = {0};

    line_index_read((Bytes){data, size}, &ranges);
    ARRAY_FOREACH(range, &ranges)
        REQUIRE(range->start < range->end && range->offset < size);
    return 0;
}
