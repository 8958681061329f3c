#include "common/symbols/line-index.h"

#include <dwarf.h>

#include "common/cursor.h"

enum { VERSION = 5, OPCODES = 256, LEB_BITS = 7, LEB_MORE = 0x80 };
enum { EXTENDED = 0, IRREGULAR = UINT8_MAX }; /* An opcode, and a count of operands. */

/* As much of a table's header as it takes to follow the address. */
typedef struct Program {
    Cursor code;
    uint8_t operands[OPCODES]; /* How many LEB128 numbers follow each opcode. */
    uint8_t steps[OPCODES];    /* How far it moves the address by itself. */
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
    uint8_t first_special = cursor_u8(&header);

    *ret = (Program){.code = table};
    cursor_read(&header, ret->operands + 1, (uint8_t)(first_special - 1));
    if (header.failed || version != VERSION || instruction_size != 1 || line_range == 0 ||
        first_special <= DW_LNS_fixed_advance_pc)
        return false;

    for (unsigned opcode = first_special, step = 0; opcode < OPCODES; opcode += line_range)
        memset(ret->steps + opcode, (int)step++, MIN(line_range, OPCODES - opcode));
    ret->steps[DW_LNS_const_add_pc] = ret->steps[OPCODES - 1];
    ret->operands[EXTENDED] = ret->operands[DW_LNS_advance_pc] =
        ret->operands[DW_LNS_fixed_advance_pc] = IRREGULAR;
    return true;
}

/*
 * Passes the operations that have no operand or one of a single byte, and returns how far they move
 * the address. They are nearly all, and in an order that defeats branch prediction.
 */
static uint64_t run_short(const Program *program, Cursor *code) {
    uint64_t moved = 0;
    size_t at = 0;

    while (at + 1 < code->left) {
        uint8_t opcode = code->at[at], operands = program->operands[opcode];

        if (operands + (operands & (code->at[at + 1] >> LEB_BITS)) > 1)
            break;
        moved += program->steps[opcode];
        at += 1 + operands;
    }
    cursor_skip(code, at);
    return moved;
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
        range.end += run_short(program, &code);

        uint8_t opcode = cursor_u8(&code);
        if (opcode == DW_LNS_advance_pc)
            range.end += read_leb128(&code);
        else if (opcode == DW_LNS_fixed_advance_pc)
            range.end += cursor_u16(&code);
        else if (opcode != EXTENDED)
            for (uint8_t left = program->operands[opcode]; left > 0; left--)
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
