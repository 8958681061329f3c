/* magic-trace's setup.sexp: the traced thread, its first mappings, and the clock. */
#pragma once

#include "common/array.h"

typedef struct MagicMapping {
    uint64_t vaddr;
    uint64_t length;
    uint64_t offset;
    char *filename;
} MagicMapping;

typedef struct MagicSetup {
    ARRAY(MagicMapping) mappings;
    uint64_t time_shift;
    uint64_t time_mult; /* 0 unless all three are known. */
    uint64_t time_zero;
    uint64_t max_nonturbo_ratio;
    uint64_t pid;
    bool damaged; /* Something was missing or made no sense. The rest is still there. */
} MagicSetup;

/* 0 or -ENOMEM. */
int magic_setup_parse(Bytes text, MagicSetup *ret);
void magic_setup_clear(MagicSetup *setup);
