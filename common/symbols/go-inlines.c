#include "common/symbols/go-inlines.h"

#include <search.h>

/* One inlined call has one InlinedCall, so that they can be compared by pointer. */
typedef struct KnownCall {
    uint64_t call_site;
    InlinedCall call;
} KnownCall;

void go_inlines_clear(GoInlines *inlines) {
    tdestroy(TAKE_PTR(inlines->calls), free);
    tdestroy(TAKE_PTR(inlines->symbols), free_nothing);
}

static int compare_symbols(const void *a, const void *b) {
    return strcmp(((const Symbol *)a)->name, ((const Symbol *)b)->name);
}

static const Symbol *intern_symbol(GoInlines *inlines, SymbolPool *pool, const Symbol *model) {
    const Symbol **known = tfind(model, &inlines->symbols, compare_symbols);
    const Symbol *symbol = known ? *known : symbol_pool_copy(pool, model);

    return symbol && tsearch(symbol, &inlines->symbols, compare_symbols) ? symbol : NULL;
}

static int compare_calls(const void *left, const void *right) {
    const KnownCall *a = left, *b = right;

    return COMPARE(a->call_site, b->call_site) ?: COMPARE(a->call.symbol->id, b->call.symbol->id);
}

static const InlinedCall *intern_call(GoInlines *inlines, KnownCall key) {
    _cleanup_free_ KnownCall *added = key.call.symbol ? malloc(sizeof(*added)) : NULL;
    if (!added)
        return NULL;

    *added = key;
    KnownCall **known = tsearch(added, &inlines->calls, compare_calls);
    if (!known)
        return NULL;
    return *known == added ? &TAKE_PTR(added)->call : &(*known)->call;
}

InlinedSpan go_inlines_find(GoInlines *inlines, const GoTable *table, const GoFunction *function,
                            uint64_t address, SymbolPool *pool, const char *path) {
    GoInlinedCall calls[MAX_INLINE_DEPTH]; /* Innermost first. */
    uint64_t end = function->end, ignored = 0;
    size_t depth = 0;

    int r = go_table_inlined(table, function, address, &end, calls);
    while (r > 0 && ++depth < MAX_INLINE_DEPTH)
        r = go_table_inlined(table, function, calls[depth - 1].call_site, &ignored, &calls[depth]);

    InlinedSpan span = {.size = end - address};
    while (r == 0 && depth-- > 0) {
        const GoInlinedCall *call = &calls[depth];
        uint64_t inside = depth > 0 ? calls[depth - 1].call_site : address;
        Symbol model = {.kind = SYMBOL_FUNCTION, call->name, path, .inlined = true};

        if (call->start_line > 0)
            model.declared =
                (SourceLine){go_table_line(table, function, inside).file, call->start_line};

        InlinedCall inlined = {intern_symbol(inlines, pool, &model), span.innermost,
                               go_table_line(table, function, call->call_site)};
        span.innermost = intern_call(inlines, (KnownCall){call->call_site, inlined});
        if (!span.innermost)
            break;
    }
    return span;
}
