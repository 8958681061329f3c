/*
 * Runs the program of one line table (section 6.2 of the DWARF standard). libdw does that too, but
 * it mixes the rows of code that the linker discarded with those of real code. It also allocates
 * and sorts each row, which takes a tenth of the time of exporting a short trace.
 */
#pragma once

#include "common/array.h"

typedef struct LineFile {
    const char *name;
    uint64_t directory;
} LineFile;

typedef ARRAY(LineFile) LineFiles;

typedef struct LineRow {
    uint64_t address;
    uint32_t file;
    uint32_t line;
} LineRow;

/* The rows for one unbroken range of code, in order of address. */
typedef struct LineSequence {
    uint64_t start;
    uint64_t end;
    size_t first_row;
    size_t n_rows;
} LineSequence;

/* Its strings lie in the sections. */
typedef struct LineProgram {
    LineFiles directories;
    LineFiles files;
    ARRAY(LineRow) rows;
    ARRAY(LineSequence) sequences; /* By start. */
} LineProgram;

/*
 * `offset` is the table's in `lines`, which is .debug_line, and `strings` is .debug_line_str. Fails
 * on damage and on rare forms. `ret` starts out zeroed, and is to be cleared even after a failure.
 */
int line_program_run(Bytes lines, uint64_t offset, Bytes strings, LineProgram *ret);
void line_program_clear(LineProgram *program);

/* A relative `name` lies in `directory`, and a relative `directory` in `base`. */
typedef struct LinePlace {
    const char *base; /* Before DWARF 5, only the unit knows it, and this is "". */
    const char *directory;
    const char *name; /* NULL if the code has no line. */
    uint32_t line;
} LinePlace;

/* Of several rows for one address, the first is that of a function, and the last that of its code.
 */
typedef enum RowChoice { FIRST_ROW, LAST_ROW } RowChoice;

LinePlace line_program_find(const LineProgram *program, uint64_t address, RowChoice choice);
