/* Text in aligned columns. Cells are made printable. */
#pragma once

#include "common/array.h"

enum { TABLE_MAX_COLUMNS = 16 };

typedef struct Table {
    size_t columns;
    Strings cells;
} Table;

/* `headings` ends with NULL. */
Table table_with(const char *const *headings);

/* Adds the next cell, row by row. */
void table_add(Table *table, const char *format, ...) _printf_(2, 3);

/* Adds a cell that lists these, with commas between. */
void table_add_list(Table *table, const Strings *items);

void table_print(const Table *table);
void table_clear(Table *table);
