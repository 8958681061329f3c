/* A copy of /proc/kallsyms. Each name must be a word of the input, and each span in its place. */
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    SymbolSpan span;

    REQUIRE(trace_new(&trace) >= 0);
    if (kallsyms_parse((Bytes){data, size}, &trace->kallsyms) < 0)
        return 0;

    for (uint64_t address = UINT64_MAX;
         kallsyms_find(trace->kallsyms, address, trace->symbols, &span) >= 0;
         address = span.start - 1) {
        const char *name = span.symbol->name;

        REQUIRE(*name && !strpbrk(name, " \t\n") && memmem(data, size, name, strlen(name)));
        REQUIRE(span.start > 0 && span.start <= address && span.end >= address);
    }
    return 0;
}
