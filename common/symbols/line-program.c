#include "common/symbols/line-program.h"

#include <dwarf.h>

#include "common/cursor.h"

enum { ADDRESS_BYTES = 8, LEB_BITS = 7, LEB_MORE = 0x80, MD5_BYTES = 16 };

/* What the header says about the opcodes. */
typedef struct Encoding {
    int8_t line_base;
    uint8_t line_range;
    uint8_t first_special;
    Bytes operand_counts; /* From opcode 1 on. */
} Encoding;

static inline uint64_t read_leb(Cursor *cursor, bool is_signed) {
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64;) {
        uint8_t byte = cursor_u8(cursor);

        value |= (uint64_t)(byte & ~LEB_MORE) << shift;
        shift += LEB_BITS;
        if (byte < LEB_MORE)
            return is_signed && byte >= LEB_MORE / 2 && shift < 64 ? value | UINT64_MAX << shift
                                                                   : value;
    }
    cursor->failed = true;
    return 0;
}

static const char *read_text(Cursor *header, uint64_t form, Bytes strings) {
    if (form == DW_FORM_string)
        return cursor_string(header);

    Cursor pool = cursor_over(strings);
    cursor_skip(&pool, cursor_u32(header));

    const char *text = cursor_string(&pool);
    header->failed |= pool.failed || form != DW_FORM_line_strp;
    return text;
}

static uint64_t read_number(Cursor *header, uint64_t form) {
    switch (form) {
    case DW_FORM_udata:
        return read_leb(header, false);
    case DW_FORM_data1:
        return cursor_u8(header);
    case DW_FORM_data2:
        return cursor_u16(header);
    case DW_FORM_data16:
        cursor_skip(header, MD5_BYTES);
        return 0;
    default:
        header->failed = true;
        return 0;
    }
}

/* The list of directories or of files: which fields each entry has, and then the entries. */
static int read_entries(Cursor *header, Bytes strings, LineFiles *ret) {
    unsigned n_fields = cursor_u8(header);
    Cursor format = *header;

    for (unsigned i = 0; i < 2 * n_fields; i++)
        read_leb(header, false);

    for (uint64_t left = read_leb(header, false); left > 0; left--) {
        Cursor fields = format;
        LineFile entry = {0};

        for (unsigned i = 0; i < n_fields; i++) {
            uint64_t content = read_leb(&fields, false), form = read_leb(&fields, false);

            if (content == DW_LNCT_path)
                entry.name = read_text(header, form, strings);
            else if (content == DW_LNCT_directory_index)
                entry.directory = read_number(header, form);
            else
                read_number(header, form);
        }
        if (header->failed || !entry.name)
            return -EBADMSG;
        if (ARRAY_PUSH(ret, entry) < 0)
            return -ENOMEM;
    }
    return header->failed ? -EBADMSG : 0;
}

/* Before DWARF 5, a list counts from 1 and ends with an empty name. */
static int read_old_entries(Cursor *header, bool are_files, LineFiles *ret) {
    LineFile entry = {are_files ? NULL : ""};

    do {
        if (ARRAY_PUSH(ret, entry) < 0)
            return -ENOMEM;

        entry = (LineFile){cursor_string(header)};
        if (are_files && *entry.name) {
            entry.directory = read_leb(header, false);
            read_leb(header, false); /* Its time, */
            read_leb(header, false); /* and its size. */
        }
    } while (*entry.name);
    return header->failed ? -EBADMSG : 0;
}

static int read_header(Cursor *table, Bytes strings, LineProgram *program, Encoding *ret) {
    uint16_t version = cursor_u16(table);

    /* Version 5 gives the size of an address in one byte, and that of a segment, 0, in the next. */
    if (version < 2 || version > 5 || (version == 5 && cursor_u16(table) != ADDRESS_BYTES))
        return -EBADMSG;

    Cursor header = cursor_over(cursor_bytes(table, cursor_u32(table)));
    uint8_t address_unit = cursor_u8(&header);
    uint8_t operations_in_instruction = version >= 4 ? cursor_u8(&header) : 1;

    cursor_skip(&header, 1); /* Whether rows begin as statements. */
    ret->line_base = (int8_t)cursor_u8(&header);
    ret->line_range = cursor_u8(&header);
    ret->first_special = cursor_u8(&header);
    ret->operand_counts = cursor_bytes(&header, ret->first_special - UINT64_C(1));
    if (header.failed || address_unit != 1 || operations_in_instruction != 1 ||
        ret->line_range == 0)
        return -EBADMSG;

    if (version < 5)
        return read_old_entries(&header, false, &program->directories)
                   ?: read_old_entries(&header, true, &program->files);
    return read_entries(&header, strings, &program->directories)
               ?: read_entries(&header, strings, &program->files);
}

/* Later rows for an address matter only for the addresses after it, and then only the last does. */
static inline int add_row(LineProgram *program, size_t first_row, LineRow row) {
    LineRow *rows = program->rows.items;
    size_t count = program->rows.count;

    if (count >= first_row + 2 && rows[count - 2].address == row.address) {
        rows[count - 1] = row;
        return 0;
    }
    return ARRAY_PUSH(&program->rows, row);
}

/* Linkers put the code that they discard at address 0. */
static int end_sequence(LineProgram *program, size_t first_row, uint64_t end) {
    uint64_t start = first_row < program->rows.count ? program->rows.items[first_row].address : 0;

    if (start == 0 || start >= end) {
        program->rows.count = first_row;
        return 0;
    }
    return ARRAY_PUSH(&program->sequences,
                      (LineSequence){start, end, first_row, program->rows.count - first_row});
}

static inline void run_standard_opcode(Cursor *code, uint8_t opcode, const Encoding *encoding,
                                       LineRow *row) {
    switch (opcode) {
    case DW_LNS_advance_pc:
        row->address += read_leb(code, false);
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)read_leb(code, true);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)read_leb(code, false);
        break;
    case DW_LNS_const_add_pc:
        row->address += (UINT8_MAX - encoding->first_special) / encoding->line_range;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_u16(code);
        break;
    default:
        for (unsigned left = encoding->operand_counts.data[opcode - 1]; left > 0; left--)
            read_leb(code, false);
    }
}

static int run_sequence(Cursor *table, const Encoding *encoding, LineProgram *program) {
    size_t first_row = program->rows.count;
    LineRow row = {.file = 1, .line = 1};
    Cursor code = *table;
    int r = 0;

    while (r >= 0 && !code.failed) {
        uint8_t opcode = cursor_u8(&code);

        if (opcode >= encoding->first_special) {
            uint8_t step = opcode - encoding->first_special;

            row.address += step / encoding->line_range;
            row.line += (uint32_t)(encoding->line_base + step % encoding->line_range);
            r = add_row(program, first_row, row);
        } else if (opcode == DW_LNS_copy) {
            r = add_row(program, first_row, row);
        } else if (opcode != 0) {
            run_standard_opcode(&code, opcode, encoding, &row);
        } else {
            Cursor extended = cursor_over(cursor_bytes(&code, read_leb(&code, false)));

            opcode = cursor_u8(&extended);
            if (opcode == DW_LNE_set_address)
                row.address = cursor_u64(&extended);
            if (opcode == DW_LNE_end_sequence) {
                *table = code;
                return end_sequence(program, first_row, row.address);
            }
        }
    }
    return r < 0 ? r : -EBADMSG;
}

static int compare_sequences(const void *a, const void *b) {
    return COMPARE(((const LineSequence *)a)->start, ((const LineSequence *)b)->start);
}

int line_program_run(Bytes lines, uint64_t offset, Bytes strings, LineProgram *ret) {
    Cursor section = cursor_over(lines);
    Encoding encoding = {0};

    cursor_skip(&section, offset);
    Cursor table = cursor_over(cursor_bytes(&section, cursor_u32(&section)));

    int r = read_header(&table, strings, ret, &encoding);
    while (r >= 0 && table.left > 0)
        r = run_sequence(&table, &encoding, ret);
    ARRAY_SORT(&ret->sequences, compare_sequences);
    return r;
}

void line_program_clear(LineProgram *program) {
    array_clear(&program->directories);
    array_clear(&program->files);
    array_clear(&program->rows);
    array_clear(&program->sequences);
}

static const LineRow *find_row(const LineProgram *program, uint64_t address, RowChoice choice) {
    size_t n = ARRAY_COUNT_UP_TO(&program->sequences, start, address);
    if (n == 0 || address >= program->sequences.items[n - 1].end)
        return NULL;

    const LineSequence *sequence = &program->sequences.items[n - 1];
    ARRAY(const LineRow) rows = {program->rows.items + sequence->first_row, sequence->n_rows};

    n = ARRAY_COUNT_UP_TO(&rows, address, address);
    n -= choice == FIRST_ROW && n >= 2 && rows.items[n - 2].address == address;
    return n > 0 ? &rows.items[n - 1] : NULL;
}

LinePlace line_program_find(const LineProgram *program, uint64_t address, RowChoice choice) {
    const LineRow *row = find_row(program, address, choice);
    if (!row || row->line == 0 || row->line > INT32_MAX || row->file >= program->files.count)
        return (LinePlace){0};

    const LineFile *file = &program->files.items[row->file];
    if (file->directory >= program->directories.count)
        return (LinePlace){0};
    return (LinePlace){program->directories.items[0].name,
                       program->directories.items[file->directory].name, file->name, row->line};
}
