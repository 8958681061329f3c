/*
 * The ends of all lines cut the addresses into stretches. The lines then claim those, last line
 * first, and skip what is taken by a union-find, so that no overlap costs more than a logarithm.
 */
#include "common/symbols/perf-map.h"

#include <ctype.h>
#include <search.h>

#include "common/lock.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct Line {
    uint64_t start;
    uint64_t end;
    Bytes name;
    const Symbol *symbol; /* NULL until it is needed. */
} Line;

/* It ends where the next one starts. */
typedef struct Stretch {
    uint64_t start;
    Line *line; /* Or NULL. */
} Stretch;

struct PerfMap {
    ARRAY(Line) lines;
    ARRAY(Stretch) stretches;
    pthread_mutex_t lock; /* Over the symbols. */
    void *named;          /* A tsearch() tree of one line for each name in use. */
};

static Bytes skip(Bytes text, size_t count) {
    return (Bytes){text.data + count, text.size - count};
}

static Bytes without_prefix(Bytes text, const char *prefix) {
    size_t length = strlen(prefix);

    return text.size >= length && strncasecmp((const char *)text.data, prefix, length) == 0
               ? skip(text, length)
               : text;
}

static Bytes trimmed(Bytes text) {
    while (text.size > 0 && isspace(*text.data))
        text = skip(text, 1);
    while (text.size > 0 && isspace(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Takes a number and the blanks after it, of which there must be some. */
static bool take_hex(Bytes *text, uint64_t *ret) {
    Bytes digits = without_prefix(*text, "0x");
    uint64_t value = 0;
    size_t n = 0;

    for (; n < digits.size && isxdigit(digits.data[n]) && value <= UINT64_MAX / 16; n++) {
        int digit = tolower(digits.data[n]);

        value = value * 16 + (uint64_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    if (n == 0 || n == digits.size || !isblank(digits.data[n]))
        return false;

    *text = trimmed(skip(digits, n));
    *ret = value;
    return true;
}

static bool parse_line(Bytes text, Line *ret) {
    uint64_t start, size;

    if (!take_hex(&text, &start) || !take_hex(&text, &size) || size > UINT64_MAX - start ||
        memchr(text.data, '\0', text.size))
        return false;

    *ret = (Line){start, start + size, text};
    return true;
}

static int read_lines(PerfMap *map, Bytes rest, BadLines *bad) {
    /* Only where there is no LF does a CR end a line, as a name may hold one. */
    char line_end = rest.size > 0 && memchr(rest.data, '\n', rest.size) ? '\n' : '\r';

    for (size_t number = 1; rest.size > 0; number++) {
        const uint8_t *newline = memchr(rest.data, line_end, rest.size);
        size_t length = newline ? (size_t)(newline + 1 - rest.data) : rest.size;
        Bytes text = trimmed(without_prefix((Bytes){rest.data, length}, BYTE_ORDER_MARK));
        Line line;

        rest = skip(rest, length);
        if (parse_line(text, &line)) {
            if (ARRAY_PUSH(&map->lines, line) < 0)
                return -ENOMEM;
        } else if (text.size > 0 && bad->count++ == 0) {
            bad->first = number;
        }
    }
    return 0;
}

static int compare_stretches(const void *a, const void *b) {
    return COMPARE(((const Stretch *)a)->start, ((const Stretch *)b)->start);
}

static int cut_stretches(PerfMap *map) {
    if (ARRAY_PUSH(&map->stretches, (Stretch){0}) < 0)
        return -ENOMEM;
    ARRAY_FOREACH(line, &map->lines)
        if (ARRAY_PUSH(&map->stretches, (Stretch){line->start}) < 0 ||
            ARRAY_PUSH(&map->stretches, (Stretch){line->end}) < 0)
            return -ENOMEM;
    ARRAY_SORT(&map->stretches, compare_stretches);
    return 0;
}

static size_t stretch_at(const PerfMap *map, uint64_t address) {
    return ARRAY_COUNT_UP_TO(&map->stretches, start, address) - 1;
}

/* `hops[i]` is 0 for a free stretch, and otherwise leads past taken ones alone. */
static size_t next_free(size_t *hops, size_t i) {
    for (; hops[i] > 0; i += hops[i])
        hops[i] += hops[i + hops[i]];
    return i;
}

static int claim_stretches(PerfMap *map) {
    Stretch *stretches = map->stretches.items;
    _cleanup_free_ size_t *hops = calloc(map->stretches.count, sizeof(*hops));
    if (!hops)
        return -ENOMEM;

    for (size_t n = map->lines.count; n-- > 0;) {
        Line *line = &map->lines.items[n];

        for (size_t i = next_free(hops, stretch_at(map, line->start));
             stretches[i].start < line->end; i = next_free(hops, i)) {
            stretches[i].line = line;
            hops[i] = 1;
        }
    }
    return 0;
}

/* Drops the empty stretches, and joins neighbours that have the same line. */
static void join_stretches(PerfMap *map) {
    Stretch *stretches = map->stretches.items;
    size_t kept = 0;

    for (size_t i = 0; i < map->stretches.count; i++) {
        bool empty = i + 1 < map->stretches.count && stretches[i + 1].start == stretches[i].start;

        if (!empty && (kept == 0 || stretches[kept - 1].line != stretches[i].line))
            stretches[kept++] = stretches[i];
    }
    map->stretches.count = kept;
}

int perf_map_parse(Bytes text, PerfMap **ret, BadLines *ret_bad) {
    _cleanup_(perf_map_freep) PerfMap *map = malloc(sizeof(*map));
    BadLines bad = {0};

    if (!map)
        return -ENOMEM;

    *map = (PerfMap){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (read_lines(map, text, &bad) < 0 || cut_stretches(map) < 0 || claim_stretches(map) < 0)
        return -ENOMEM;
    join_stretches(map);

    *ret = TAKE_PTR(map);
    *ret_bad = bad;
    return 0;
}

void perf_map_free(PerfMap *map) {
    if (!map)
        return;

    tdestroy(map->named, free_nothing);
    array_clear(&map->stretches);
    array_clear(&map->lines);
    free(map);
}

static int compare_names(const void *left, const void *right) {
    Bytes a = ((const Line *)left)->name, b = ((const Line *)right)->name;

    return COMPARE(a.size, b.size) ?: memcmp(a.data, b.data, a.size);
}

static const Symbol *symbol_of(PerfMap *map, Line *line, SymbolPool *pool) {
    LOCK_SCOPE(&map->lock);

    if (line->symbol)
        return line->symbol;

    Line **first = tsearch(line, &map->named, compare_names);
    if (!first)
        return NULL;

    if (!(*first)->symbol) {
        _cleanup_free_ char *name = strndup((const char *)line->name.data, line->name.size);

        (*first)->symbol = name ? symbol_pool_add(pool, SYMBOL_FUNCTION, name, NULL) : NULL;
    }
    line->symbol = (*first)->symbol;
    return line->symbol;
}

int perf_map_find(PerfMap *map, uint64_t address, SymbolPool *pool, SymbolSpan *ret) {
    size_t i = stretch_at(map, address);
    const Stretch *stretch = &map->stretches.items[i];

    *ret = (SymbolSpan){NULL, stretch->start,
                        i + 1 < map->stretches.count ? stretch[1].start : UINT64_MAX};
    if (!stretch->line)
        return -ENOENT;

    ret->symbol = symbol_of(map, stretch->line, pool);
    return ret->symbol ? 0 : -ENOMEM;
}
