/* A perf map. Its stretches must tile the addresses, and each name be a piece of the input. */
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(trace_freep) Trace *trace = NULL;
    _cleanup_(perf_map_freep) PerfMap *map = NULL;
    BadLines bad;

    REQUIRE(trace_new(&trace) >= 0);
    REQUIRE(perf_map_parse((Bytes){data, size}, &map, &bad) >= 0);
    REQUIRE((bad.count > 0) == (bad.first > 0));

    for (uint64_t address = 0; address < UINT64_MAX;) {
        SymbolSpan span;

        if (perf_map_find(map, address, trace->symbols, &span) != -ENOENT) {
            const char *name = span.symbol->name;

            REQUIRE(*name && !strchr(name, '\n') && memmem(data, size, name, strlen(name)));
        }
        REQUIRE(span.start == address && span.end > address);
        address = span.end;
    }
    return 0;
}
