#include "common/symbols/line-index.h"

#include <dwarf.h>

#include "common/cursor.h"

enum { VERSION = 5, ADDRESS_BYTES = 8 };

/*
 * Each sequence of rows begins by setting the address. Searching for those bytes is many times
 * faster than running the line program. What they match by chance gives a wild address, and at
 * worst leads to a table that turns out to have no row for the code.
 */
static int find_sequences(Cursor table, uint64_t offset, CodeRanges *ranges) {
    static const uint8_t set_address[] = {0, 1 + ADDRESS_BYTES, DW_LNE_set_address};

    if (cursor_u16(&table) != VERSION || cursor_u8(&table) != ADDRESS_BYTES)
        return -EBADMSG;

    cursor_skip(&table, 1);                  /* The size of a segment selector. */
    cursor_skip(&table, cursor_u32(&table)); /* The rest of the header. */
    while (!table.failed) {
        const uint8_t *found = memmem(table.at, table.left, set_address, sizeof(set_address));
        if (!found)
            return 0;

        cursor_skip(&table, (size_t)(found - table.at) + sizeof(set_address));
        Cursor operand = table;
        if (code_ranges_add(ranges, (CodeRange){cursor_u64(&operand), UINT64_MAX, offset}) < 0)
            return -ENOMEM;
    }
    return -EBADMSG;
}

int line_index_read(Bytes section, CodeRanges *ranges) {
    int r = 0;

    for (Cursor tables = cursor_over(section); r >= 0 && tables.left > 0;) {
        uint64_t offset = section.size - tables.left;

        r = find_sequences(cursor_over(cursor_bytes(&tables, cursor_u32(&tables))), offset, ranges);
    }
    return r;
}
