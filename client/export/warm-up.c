#include "client/export/warm-up.h"

#include "common/text.h"

static void *look_up_one_function(void *argument) {
    const WarmUp *warm_up = argument;
    SymbolSpan span = address_space_symbol(warm_up->space, warm_up->address, UINT64_MAX - 1);

    if (span.symbol)
        symbol_source(span.symbol);
    return NULL;
}

void warm_up_start(WarmUp *warm_up, const Trace *trace) {
    if (decode_options_jobs(&trace->options) == 1 || trace->spaces.count == 0)
        return;

    ARRAY_FOREACH(mapping, &trace->manifest.mappings)
        if (skip_prefix(path_basename(mapping->path), "libc.so")) {
            *warm_up = (WarmUp){trace->spaces.items[0],
                                mapping->start + (mapping->end - mapping->start) / 2};
            if (pthread_create(&warm_up->thread, NULL, look_up_one_function, warm_up) != 0)
                warm_up->space = NULL;
            return;
        }
}

void warm_up_finish(WarmUp *warm_up) {
    if (warm_up->space)
        pthread_join(warm_up->thread, NULL);
    warm_up->space = NULL;
}
