/*
 * A process's code, as far as unwinding needs it. The daemon sends the mappings and their binaries,
 * some time after the process has mapped them. A notice tells at once that it has, and the stacks
 * from then on wait until the daemon has caught up.
 */
#pragma once

#include "common/runtimes/runtime.h"
#include "common/symbols/unwind.h"
#include "proto/history-worker.h"

/* A worker's sessions share their binaries, and so the tables that unwinding reads from them. */
typedef struct Binaries {
    SymbolPool *symbols;
    struct Binary *table;
} Binaries;

void binaries_clear(Binaries *binaries);
bool binaries_have(const Binaries *binaries, uint64_t number);
int binaries_add(Binaries *binaries, uint64_t number, int fd);

typedef ARRAY(HistoryMapping) HistoryMappings;

typedef struct ProcessCode {
    Binaries *binaries;
    HistoryMappings known;  /* The daemon's list. */
    HistoryMappings recent; /* What notices have told of since. */
    uint64_t known_ns;      /* 0 before the daemon's first list. */
    uint64_t changed_ns;    /* When a file was last mapped. */
    bool by_callchain;
    bool names_frames;

    AddressSpace *space; /* Made for the first stack after a change. */
    unsigned generation; /* Of the space, and so of the symbols in stacks. */
    Unwinder unwinder;
} ProcessCode;

void process_code_clear(ProcessCode *code);

/* Takes over `mappings`. */
void process_code_replace(ProcessCode *code, HistoryMappings *mappings, uint64_t known_ns);

/* Returns whether that changed anything. */
bool process_code_note(ProcessCode *code, HistoryMapping mapping, bool has_file);

/* Whether a stack from this time could need a binary that has not come yet. */
static inline bool process_code_is_behind(const ProcessCode *code, uint64_t time_ns) {
    return code->changed_ns >= code->known_ns && time_ns >= code->known_ns;
}

/* Whether another binary has since been mapped over this known mapping. */
bool process_code_is_replaced(const ProcessCode *code, const HistoryMapping *mapping);

/* The runtime whose code this mapping holds, or NULL. */
const RuntimeBinary *process_code_runtime_in(const ProcessCode *code, const HistoryMapping *mapping,
                                             RuntimePlace *ret_place);

/* Of those with frames of their own, the one that was mapped last, or NULL. */
const RuntimeBinary *process_code_find_runtime(const ProcessCode *code, RuntimePlace *ret_place);

int process_code_unwind(ProcessCode *code, const Sample *sample, Backtrace *stack);

/* Of an address in the stack that was unwound last. */
const Image *process_code_image(ProcessCode *code, uint64_t address);
bool process_code_contains(const ProcessCode *code, uint64_t address);

/* Of the function at an address. Empty if it has none. */
const char *process_code_name(ProcessCode *code, uint64_t address, uint64_t time_ns);
