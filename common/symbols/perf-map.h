/*
 * The names that a JIT compiler gives its code in /tmp/perf-PID.map: on each line a start and a
 * size in hexadecimal, and a name. Several threads may use one map at once.
 */
#pragma once

#include "common/array.h"
#include "common/symbols/symbol.h"

typedef struct PerfMap PerfMap;

typedef struct BadLines {
    size_t count;
    size_t first; /* Its number, from 1. */
} BadLines;

/* Fails only without memory: a bad line is skipped. `text` must outlive the map. */
int perf_map_parse(Bytes text, PerfMap **ret, BadLines *ret_bad);
void perf_map_free(PerfMap *map);
DEFINE_CLEANUP(PerfMap *, perf_map_free)

/*
 * Names `address` by the last line that covers it, and gives the addresses around it of which the
 * same holds. -ENOENT if no line does, with the span of that gap. Lines that have the same name
 * share a symbol.
 */
int perf_map_find(PerfMap *map, uint64_t address, SymbolPool *pool, SymbolSpan *ret);
