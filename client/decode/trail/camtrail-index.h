/* camtrail's .idx file, which names the atoms that stand for functions in its records. */
#pragma once

#include "common/array.h"
#include "common/symbols/symbol.h"

enum { CAMTRAIL_FIRST_ATOM = 1024 };

typedef struct CamtrailIndex {
    SymbolPool *pool;
    struct CamtrailName *names; /* A hash table. */
    size_t damaged_bytes;
    size_t unknown_atoms;
    const Symbol *other_atoms;
} CamtrailIndex;

/* Takes every whole entry, even after damage. 0 or -ENOMEM. */
int camtrail_index_read(CamtrailIndex *index, Bytes file, SymbolPool *pool);
void camtrail_index_clear(CamtrailIndex *index);

/* An atom that the file lacks is named after its number. NULL without memory. */
const Symbol *camtrail_index_symbol(CamtrailIndex *index, uint32_t atom);
