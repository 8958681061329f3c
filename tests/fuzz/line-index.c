/* A .debug_line section, which serves as its own .debug_line_str. */
#include "common/symbols/line-index.h"

#include "common/symbols/line-program.h"
#include "tests/fuzz/support.h"

static void look_up_every_row(Bytes section, uint64_t offset) {
    _cleanup_(line_program_clear) LineProgram program = {0};

    if (line_program_run(section, offset, section, &program) < 0)
        return;
    ARRAY_FOREACH(row, &program.rows) {
        LinePlace place = line_program_find(&program, row->address, FIRST_ROW);

        REQUIRE(!place.name || (place.line > 0 && strlen(place.name) < section.size &&
                                strlen(place.directory) < section.size));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(array_clear) CodeRanges ranges = {0};

    line_index_read((Bytes){data, size}, &ranges);
    ARRAY_FOREACH(range, &ranges)
        REQUIRE(range->start < range->end && range->offset < size);
    look_up_every_row((Bytes){data, size}, 0);
    return 0;
}
