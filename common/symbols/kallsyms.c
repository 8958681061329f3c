#include "common/symbols/kallsyms.h"

#include <ctype.h>

#include "common/lock.h"

enum { MAX_LINE_BYTES = 640 }; /* A name has at most 512. */

typedef struct KernelFunction {
    uint64_t start;
    Bytes name;
    unsigned obscurity; /* Of the names at one address, the one with the least is shown. */
    const Symbol *symbol;
} KernelFunction;

struct Kallsyms {
    pthread_mutex_t lock;            /* Over each `symbol`. */
    ARRAY(KernelFunction) functions; /* By start, and then the most obscure first. */
};

static int add_line(Kallsyms *kallsyms, Bytes bytes) {
    char line[MAX_LINE_BYTES], *at;

    if (bytes.size >= sizeof(line))
        return 0;
    *(char *)mempcpy(line, bytes.data, bytes.size) = '\0';

    uint64_t start = strtoull(line, &at, 16);
    if (start == 0 || at[0] != ' ' || !at[1] || !strchr("tTwW", at[1]) || at[2] != ' ')
        return 0;

    const char *name = at + 3;
    KernelFunction function = {
        start,
        {bytes.data + (name - line), strcspn(name, " \t\r")},
        2 * (unsigned)strspn(name, "_") + !isupper(at[1]),
    };
    return function.name.size > 0 ? ARRAY_PUSH(&kallsyms->functions, function) : 0;
}

static int compare_functions(const void *left, const void *right) {
    const KernelFunction *a = left, *b = right;

    return COMPARE(a->start, b->start)
               ?: COMPARE(b->obscurity, a->obscurity) ?: COMPARE(a->name.data, b->name.data);
}

int kallsyms_parse(Bytes text, Kallsyms **ret) {
    _cleanup_(kallsyms_freep) Kallsyms *kallsyms = malloc(sizeof(*kallsyms));
    if (!kallsyms)
        return -ENOMEM;

    *kallsyms = (Kallsyms){.lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t at = 0; at < text.size;) {
        const uint8_t *start = text.data + at, *newline = memchr(start, '\n', text.size - at);
        size_t size = newline ? (size_t)(newline - start) : text.size - at;

        if (add_line(kallsyms, (Bytes){start, size}) < 0)
            return -ENOMEM;
        at += size + 1;
    }
    if (kallsyms->functions.count == 0)
        return -ENODATA;

    ARRAY_SORT(&kallsyms->functions, compare_functions);
    *ret = TAKE_PTR(kallsyms);
    return 0;
}

void kallsyms_free(Kallsyms *kallsyms) {
    if (!kallsyms)
        return;

    array_clear(&kallsyms->functions);
    free(kallsyms);
}

int kallsyms_find(Kallsyms *kallsyms, uint64_t address, SymbolPool *pool, SymbolSpan *ret) {
    size_t n = ARRAY_COUNT_UP_TO(&kallsyms->functions, start, address);
    if (n == 0)
        return -ENOENT;

    KernelFunction *function = &kallsyms->functions.items[n - 1];
    LOCK_SCOPE(&kallsyms->lock);
    if (!function->symbol) {
        _cleanup_free_ char *name = strndup((const char *)function->name.data, function->name.size);

        function->symbol = name ? symbol_pool_add(pool, SYMBOL_FUNCTION, name, KERNEL_IMAGE) : NULL;
    }
    *ret = (SymbolSpan){function->symbol, function->start,
                        n < kallsyms->functions.count ? function[1].start : UINT64_MAX};
    return function->symbol ? 0 : -ENOMEM;
}
