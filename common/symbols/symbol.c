#include "common/symbols/symbol.h"

#include <search.h>

#include "common/array.h"
#include "common/lock.h"
#include "common/symbols/debug-info.h"
#include "common/text.h"

struct SymbolPool {
    pthread_mutex_t lock;
    ARRAY(Symbol *) symbols; /* By id. Each is one allocation, with its strings behind it. */
    void *interned;          /* A tsearch() tree of some of them. */
    const char *symfs;
};

SourceLine symbol_source(const Symbol *symbol) {
    if (!symbol->debug_info)
        return symbol->declared;
    return debug_info_function_source(symbol->debug_info, symbol->linked_address);
}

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

    ARRAY_CLEAR_WITH(&pool->symbols, freep);
    tdestroy(pool->interned, free_nothing);
    free(pool);
}

void symbol_pool_set_symfs(SymbolPool *pool, const char *symfs) {
    pool->symfs = symfs;
}

const char *symbol_pool_symfs(const SymbolPool *pool) {
    return pool->symfs;
}

static const Symbol *add_locked(SymbolPool *pool, const Symbol *model) {
    size_t name_size = strlen(model->name) + 1;
    size_t image_size = model->image ? strlen(model->image) + 1 : 0;
    _cleanup_free_ Symbol *symbol = malloc(sizeof(*symbol) + name_size + image_size);
    if (!symbol || ARRAY_PUSH(&pool->symbols, symbol) < 0)
        return NULL;

    char *text = (char *)(symbol + 1);
    *symbol = *model;
    symbol->id = (uint32_t)(pool->symbols.count - 1);
    symbol->name = memcpy(text, model->name, name_size);
    symbol->image = model->image ? memcpy(text + name_size, model->image, image_size) : NULL;
    return TAKE_PTR(symbol);
}

const Symbol *symbol_pool_copy(SymbolPool *pool, const Symbol *model) {
    LOCK_SCOPE(&pool->lock);
    return add_locked(pool, model);
}

const Symbol *symbol_pool_add(SymbolPool *pool, SymbolKind kind, const char *name,
                              const char *image) {
    return symbol_pool_copy(pool, &(Symbol){.kind = kind, .name = name, .image = image});
}

static int compare_symbols(const void *left, const void *right) {
    const Symbol *a = left, *b = right;

    return COMPARE(a->kind, b->kind) ?: strcmp(a->name, b->name);
}

const Symbol *symbol_pool_intern(SymbolPool *pool, SymbolKind kind, const char *name) {
    const Symbol model = {.kind = kind, .name = name};
    LOCK_SCOPE(&pool->lock);

    const Symbol **known = tfind(&model, &pool->interned, compare_symbols);
    if (known)
        return *known;

    const Symbol *added = add_locked(pool, &model);
    return added && tsearch(added, &pool->interned, compare_symbols) ? added : NULL;
}

bool symbol_is_part_of(const Symbol *code, const Symbol *function) {
    const char *suffix = skip_prefix(code->name, function->name);

    return suffix && (!*suffix || *suffix == '.' || skip_prefix(suffix, " [clone"));
}
