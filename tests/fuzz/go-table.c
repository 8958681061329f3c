/* Go's function table, which serves as its own lists of inlined calls. */
#include "common/symbols/go-table.h"

#include "common/symbols/go-frame.h"
#include "common/symbols/go-inlines.h"
#include "tests/fuzz/support.h"

enum { MAX_FUNCTIONS = 64, MAX_PLACES = 32 };

static void look_up(const GoTable *table, const GoFunction *function, SymbolPool *pool) {
    _cleanup_(go_inlines_clear) GoInlines inlines = {0};
    uint64_t address = function->start;
    GoFunction found;

    REQUIRE(strlen(function->name) < table->names.size);
    for (size_t i = 0; i < MAX_PLACES && address < function->end; i++) {
        SourceLine line = go_table_line(table, function, address);
        InlinedSpan span = go_inlines_find(&inlines, table, function, address, pool, "program");
        size_t depth = 0;

        REQUIRE(!line.file || (line.line > 0 && strlen(line.file) < table->files.size));
        REQUIRE(!go_table_find(table, address, &found) ||
                (found.start <= address && address < found.end));
        REQUIRE(go_frame_at(table, address).depth <= INT32_MAX);
        for (const InlinedCall *call = span.innermost; call; call = call->outer)
            REQUIRE(*call->symbol->name && ++depth <= MAX_INLINE_DEPTH);
        REQUIRE(span.size > 0 && span.size <= function->end - address);
        address += span.size;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    GoFunction function;
    SymbolPool *pool;
    GoTable table;

    if (go_table_parse((Bytes){data, size}, &table) < 0)
        return 0;

    table.extras = (Bytes){data, size};
    REQUIRE(symbol_pool_new(&pool) >= 0);
    for (uint32_t i = 0; i < MAX_FUNCTIONS; i++)
        if (go_table_function(&table, i, &function))
            look_up(&table, &function, pool);
    symbol_pool_free(pool);
    return 0;
}
