#include "client/trace/switched-off.h"

#include "common/hash.h"

typedef struct PartialSymbol {
    const Symbol *whole;
    const Symbol *partial;
    UT_hash_handle hh;
} PartialSymbol;

static const Symbol *make_partial(Trace *trace, const Symbol *whole) {
    PartialSymbol *entry = HASH_GET_OR_NEW(trace->partial_symbols, whole, &whole);
    Symbol model = *whole;

    model.partial = true;
    if (entry && !entry->partial)
        entry->partial = symbol_pool_copy(trace->symbols, &model);
    return entry ? entry->partial : NULL;
}

static int earliest_first(const void *a, const void *b) {
    return COMPARE(((const OffFunction *)a)->from_ns, ((const OffFunction *)b)->from_ns);
}

int switched_off_read(Trace *trace, AddressSpace *space) {
    TraceProcess *process = trace_newest_process(trace);

    ARRAY_FOREACH(off, &process->manifest->trail.switched_off) {
        const Symbol *whole = address_space_symbol(space, off->address, off->from_ns).symbol;
        const Symbol *partial = whole ? make_partial(trace, whole) : NULL;

        if (!partial ||
            ARRAY_PUSH(&process->switched_off, (OffFunction){partial, off->from_ns}) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&process->switched_off, earliest_first);
    return 0;
}

void switched_off_clear(Trace *trace) {
    HASH_FREE(trace->partial_symbols);
}

const Symbol *switched_off_symbol(const Trace *trace, const Symbol *symbol) {
    const PartialSymbol *entry = HASH_GET(trace->partial_symbols, whole, &symbol);

    return entry ? entry->partial : symbol;
}
