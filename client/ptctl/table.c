#include "client/ptctl/table.h"

#include "common/text.h"

Table table_with(const char *const *headings) {
    Table table = {0};

    for (; *headings && table.columns < TABLE_MAX_COLUMNS; table.columns++)
        table_add(&table, "%s", *headings++);
    return table;
}

void table_add(Table *table, const char *format, ...) {
    char text[4096];

    FORMAT_ARGUMENTS(text, format);

    _cleanup_free_ char *printable = text_to_printable(*text ? text : "-");
    strings_add(&table->cells, "%s", printable ?: "?");
}

void table_add_list(Table *table, const Strings *items) {
    _cleanup_(array_clear) Buffer joined = {0};

    ARRAY_FOREACH(item, items) {
        buffer_append(&joined, ",", item > items->items);
        buffer_append(&joined, *item, strlen(*item));
    }
    table_add(table, "%.*s", (int)joined.count, joined.count ? (char *)joined.items : "");
}

void table_print(const Table *table) {
    size_t widths[TABLE_MAX_COLUMNS] = {0};

    for (size_t i = 0; i < table->cells.count; i++)
        widths[i % table->columns] =
            MAX(widths[i % table->columns], text_width(table->cells.items[i]));
    for (size_t i = 0; i < table->cells.count; i++) {
        const char *cell = table->cells.items[i];
        size_t column = i % table->columns;

        if (column + 1 == table->columns)
            puts(cell);
        else
            printf("%s%*s", cell, (int)(widths[column] - text_width(cell)) + 2, "");
    }
}

void table_clear(Table *table) {
    strings_clear(&table->cells);
}
