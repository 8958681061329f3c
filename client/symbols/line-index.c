#include "client/symbols/line-index.h"

#include <dwarf.h>

#include "common/cursor.h"

enum { VERSION = 5, OPCODES = 256, LEB_BITS = 7, LEB_MORE = 0x80 };

/* As much of a table's header as it takes to follow the address. */
typedef struct Program {
    Cursor code;
    uint8_t first_special;
    Bytes operand_counts;   /* Of the standard opcodes, from 1 on. */
    uint8_t steps[OPCODES]; /* How far each special opcode moves the address. */
} Program;

static uint64_t read_leb128(Cursor *cursor) {
    uint64_t value = 0;

    for (unsigned shift = 0, byte = LEB_MORE; byte & LEB_MORE && shift < 64; shift += LEB_BITS) {
        byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & ~LEB_MORE) << shift;
    }
    return value;
}

static bool read_header(Cursor table, Program *ret) {
    uint16_t version = cursor_u16(&table);

    cursor_skip(&table, 2); /* The sizes of an address and of a segment selector. */
    Cursor header = cursor_over(cursor_bytes(&table, cursor_u32(&table)));
    uint8_t instruction_size = cursor_u8(&header);
    cursor_skip(&header, 3); /* Operations in an instruction, default_is_stmt and line_base. */
    uint8_t line_range = cursor_u8(&header);

    ret->code = table;
    ret->first_special = cursor_u8(&header);
    ret->operand_counts = cursor_bytes(&header, ret->first_special - UINT64_C(1));
    if (header.failed || version != VERSION || instruction_size != 1 || line_range == 0)
        return false;

    for (unsigned opcode = ret->first_special; opcode < OPCODES; opcode++)
        ret->steps[opcode] = (uint8_t)((opcode - ret->first_special) / line_range);
    return true;
}

static int run_extended(Cursor *code, CodeRange *range, CodeRanges *ranges) {
    Cursor operation = cursor_over(cursor_bytes(code, read_leb128(code)));
    uint8_t opcode = cursor_u8(&operation);

    if (opcode == DW_LNE_set_address) {
        range->end = cursor_u64(&operation);
        range->start = range->start ?: range->end;
    } else if (opcode == DW_LNE_end_sequence) {
        return code_ranges_add(ranges, TAKE(*range, (CodeRange){.offset = range->offset}));
    }
    return 0;
}

static int run_program(Program *program, uint64_t offset, CodeRanges *ranges) {
    Cursor code = program->code;
    CodeRange range = {.offset = offset};

    while (code.left > 0 && !code.failed) {
        uint8_t opcode = cursor_u8(&code);

        if (opcode >= program->first_special)
            range.end += program->steps[opcode];
        else if (opcode == DW_LNS_advance_pc)
            range.end += read_leb128(&code);
        else if (opcode == DW_LNS_const_add_pc)
            range.end += program->steps[OPCODES - 1];
        else if (opcode == DW_LNS_fixed_advance_pc)
            range.end += cursor_u16(&code);
        else if (opcode != 0)
            for (uint8_t left = program->operand_counts.data[opcode - 1]; left > 0; left--)
                read_leb128(&code);
        else if (run_extended(&code, &range, ranges) < 0)
            return -ENOMEM;
    }
    return code.failed ? -EBADMSG : 0;
}

int line_index_read(Bytes section, CodeRanges *ranges) {
    int r = 0;

    for (Cursor tables = cursor_over(section); r >= 0 && tables.left > 0;) {
        uint64_t offset = section.size - tables.left;
        Cursor table = cursor_over(cursor_bytes(&tables, cursor_u32(&tables)));
        Program program;

        r = read_header(table, &program) ? run_program(&program, offset, ranges) : -EBADMSG;
    }
    return r;
}
