#include "client/decode/trail/camtrail-index.h"

#include <inttypes.h>

#include "common/cursor.h"
#include "common/hash.h"

enum {
    MAX_NAME_BYTES = 16 * 1024,
    MAX_INDEXED_ATOM = 1 << 24,
    MAX_UNKNOWN_ATOMS = 1 << 16, /* Any more share one name, lest memory grow with the damage. */
};

typedef struct CamtrailName {
    uint64_t atom;
    const Symbol *symbol;
    UT_hash_handle hh;
} CamtrailName;

static const Symbol *find(const CamtrailIndex *index, uint64_t atom) {
    const CamtrailName *name = HASH_GET(index->names, atom, &atom);

    return name ? name->symbol : NULL;
}

static const Symbol *add(CamtrailIndex *index, uint32_t atom, SymbolKind kind, const char *text) {
    const Symbol *symbol = symbol_pool_add(index->pool, kind, text, NULL);
    CamtrailName *name = symbol ? HASH_NEW(index->names, atom, &atom) : NULL;
    if (!name)
        return NULL;

    name->symbol = symbol;
    return symbol;
}

/* Moves the cursor only if a sound entry is there. */
static bool read_entry(Cursor *cursor, uint32_t *ret_atom, Bytes *ret_name) {
    Cursor ahead = *cursor;
    uint32_t name_bytes = cursor_u32(&ahead) - (uint32_t)sizeof(*ret_atom);

    *ret_atom = cursor_u32(&ahead);
    *ret_name = cursor_bytes(&ahead, name_bytes);
    if (ahead.failed || name_bytes > MAX_NAME_BYTES || *ret_atom < CAMTRAIL_FIRST_ATOM ||
        *ret_atom > MAX_INDEXED_ATOM || memchr(ret_name->data, '\0', name_bytes))
        return false;

    *cursor = ahead;
    return true;
}

int camtrail_index_read(CamtrailIndex *index, Bytes file, SymbolPool *pool) {
    uint32_t atom;
    Bytes name;

    *index = (CamtrailIndex){pool};
    for (Cursor cursor = cursor_over(file); cursor.left > 0;) {
        if (!read_entry(&cursor, &atom, &name)) {
            cursor_skip(&cursor, 1);
            index->damaged_bytes++;
        } else if (name.size > 0 && !find(index, atom)) {
            _cleanup_free_ char *text = strndup((const char *)name.data, name.size);

            if (!text || !add(index, atom, SYMBOL_FUNCTION, text))
                return -ENOMEM;
        }
    }
    return 0;
}

void camtrail_index_clear(CamtrailIndex *index) {
    HASH_FREE(index->names);
}

const Symbol *camtrail_index_symbol(CamtrailIndex *index, uint32_t atom) {
    char text[sizeof("atom 4294967295")];

    const Symbol *symbol = find(index, atom);
    if (likely(symbol))
        return symbol;

    if (index->unknown_atoms < MAX_UNKNOWN_ATOMS) {
        index->unknown_atoms++;
        snprintf(text, sizeof(text), "atom %" PRIu32, atom);
        return add(index, atom, SYMBOL_UNNAMED, text);
    }
    if (!index->other_atoms)
        index->other_atoms = symbol_pool_add(index->pool, SYMBOL_UNNAMED, "other atoms", NULL);
    return index->other_atoms;
}
