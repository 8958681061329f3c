/* Arrays that hold something for each symbol, indexed by its id and zeroed until first used. */
#pragma once

#include "common/array.h"
#include "common/symbols/symbol.h"

static inline int by_symbol_extend(AnyArray *array, size_t item_size, size_t count) {
    size_t extra = count - array->count;

    if (count > array->capacity && array_grow(array, item_size, extra) < 0)
        return -ENOMEM;
    memset((char *)array->items + array->count * item_size, 0, extra * item_size);
    array->count = count;
    return 0;
}

/* A pointer to the symbol's item, good until the next use of the array. NULL without memory. */
#define BY_SYMBOL(array, symbol)                                                                   \
    (likely((symbol)->id < (array)->count) ||                                                      \
             by_symbol_extend((AnyArray *)(array), sizeof(*(array)->items), (symbol)->id + 1) >= 0 \
         ? &(array)->items[(symbol)->id]                                                           \
         : NULL)
