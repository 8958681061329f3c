#include "client/symbols/symbol.h"

#include "common/array.h"
#include "common/lock.h"
#include "common/text.h"

struct SymbolPool {
    pthread_mutex_t lock;
    ARRAY(Symbol *) symbols; /* By id. Each is one allocation, with its strings behind it. */
    ARRAY(const Symbol *) states;
};

int symbol_pool_new(SymbolPool **ret) {
    SymbolPool *pool = malloc(sizeof(*pool));
    if (!pool)
        return -ENOMEM;

    *pool = (SymbolPool){.lock = PTHREAD_MUTEX_INITIALIZER};
    *ret = pool;
    return 0;
}

void symbol_pool_free(SymbolPool *pool) {
    if (!pool)
        return;

    ARRAY_FOREACH(symbol, &pool->symbols)
        free(*symbol);
    array_clear(&pool->symbols);
    array_clear(&pool->states);
    free(pool);
}

static const Symbol *add_locked(SymbolPool *pool, SymbolKind kind, const char *name,
                                const char *image) {
    size_t name_size = strlen(name) + 1, image_size = image ? strlen(image) + 1 : 0;
    _cleanup_free_ Symbol *symbol = malloc(sizeof(*symbol) + name_size + image_size);
    if (!symbol || ARRAY_PUSH(&pool->symbols, symbol) < 0)
        return NULL;

    char *text = (char *)(symbol + 1);
    *symbol = (Symbol){
        .id = (uint32_t)(pool->symbols.count - 1),
        .kind = kind,
        .name = memcpy(text, name, name_size),
        .image = image ? memcpy(text + name_size, image, image_size) : NULL,
    };
    return TAKE_PTR(symbol);
}

const Symbol *symbol_pool_add(SymbolPool *pool, SymbolKind kind, const char *name,
                              const char *image) {
    LOCK_SCOPE(&pool->lock);
    return add_locked(pool, kind, name, image);
}

const Symbol *symbol_pool_state(SymbolPool *pool, const char *name) {
    LOCK_SCOPE(&pool->lock);

    ARRAY_FOREACH(state, &pool->states)
        if (streq((*state)->name, name))
            return *state;

    const Symbol *state = add_locked(pool, SYMBOL_STATE, name, NULL);
    return state && ARRAY_PUSH(&pool->states, state) >= 0 ? state : NULL;
}
