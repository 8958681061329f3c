/* No key appears in two kinds of record, so this takes each (KEY VALUE) wherever it stands. */
#include "client/source/magic-trace-setup.h"

#include "client/source/sexp.h"
#include "common/text.h"

typedef enum Key {
    KEY_VADDR,
    KEY_LENGTH,
    KEY_OFFSET,
    KEY_FILENAME,
    KEY_TIME_SHIFT,
    KEY_TIME_MULT,
    KEY_TIME_ZERO,
    KEY_RATIO,
    KEY_PID,
    N_KEYS,
} Key;

static const char *const key_names[N_KEYS + 1] = {
    "vaddr",      "length",    "offset",    "filename",
    "time_shift", "time_mult", "time_zero", "max_nonturbo_ratio",
    "pid",
};

enum {
    MAPPING_KEYS = 1 << KEY_VADDR | 1 << KEY_LENGTH | 1 << KEY_OFFSET | 1 << KEY_FILENAME,
    TIME_KEYS = 1 << KEY_TIME_SHIFT | 1 << KEY_TIME_MULT | 1 << KEY_TIME_ZERO,
    SETUP_KEYS = TIME_KEYS | 1 << KEY_RATIO | 1 << KEY_PID,
};

typedef struct Parser {
    MagicSetup *setup;
    Cursor cursor;
    Buffer key;
    Buffer value;
    uint64_t numbers[N_KEYS];
    char *filename;
    unsigned seen; /* A bit for each Key. */
} Parser;

static void parser_clear(Parser *parser) {
    array_clear(&parser->key);
    array_clear(&parser->value);
    free(parser->filename);
}

/* OCaml's integers are signed, so a high address is negative. */
static bool parse_integer(const char *text, Key key, uint64_t *ret) {
    static const uint64_t most[N_KEYS] = {
        [KEY_TIME_SHIFT] = 63,
        [KEY_TIME_MULT] = UINT32_MAX,
        [KEY_RATIO] = UINT8_MAX,
        [KEY_PID] = INT32_MAX,
    };
    char *end;

    errno = 0;
    uint64_t number = (uint64_t)strtoll(text, &end, 10);
    if (errno != 0 || end == text || *end || number > (most[key] ?: UINT64_MAX))
        return false;

    *ret = number;
    return true;
}

static int take_field(Parser *parser) {
    const char *value = (const char *)parser->value.items;
    int key = text_lookup(key_names, (const char *)parser->key.items);

    if (key == KEY_FILENAME && text_assign(&parser->filename, value) < 0)
        return -ENOMEM;
    if (key == KEY_FILENAME || (key >= 0 && parse_integer(value, key, &parser->numbers[key])))
        parser->seen |= 1U << key;
    return 0;
}

/* Reads on from an opening parenthesis if KEY VALUE) follows, and then returns 1. */
static int try_field(Parser *parser) {
    Cursor ahead = parser->cursor;
    Buffer *atoms[] = {&parser->key, &parser->value, &parser->value};
    static const int expected[] = {SEXP_ATOM, SEXP_ATOM, SEXP_CLOSE};

    for (size_t i = 0; i < ELEMENTSOF(expected); i++) {
        int token = sexp_next(&ahead, atoms[i]);
        if (token != expected[i])
            return token == -ENOMEM ? token : 0;
    }
    parser->cursor = ahead;
    return take_field(parser) < 0 ? -ENOMEM : 1;
}

static int end_mapping(Parser *parser) {
    const uint64_t *numbers = parser->numbers;
    unsigned seen = parser->seen & MAPPING_KEYS;

    parser->seen &= ~(unsigned)MAPPING_KEYS;
    if (seen != MAPPING_KEYS || numbers[KEY_LENGTH] > UINT64_MAX - numbers[KEY_VADDR]) {
        parser->setup->damaged |= seen != 0;
        return 0;
    }
    return ARRAY_PUSH(&parser->setup->mappings,
                      (MagicMapping){numbers[KEY_VADDR], numbers[KEY_LENGTH], numbers[KEY_OFFSET],
                                     TAKE_PTR(parser->filename)});
}

static int parse_tokens(Parser *parser) {
    int64_t depth = 0;
    int token;

    while ((token = sexp_next(&parser->cursor, &parser->value)) > SEXP_END) {
        int r = token == SEXP_OPEN    ? try_field(parser)
                : token == SEXP_CLOSE ? end_mapping(parser)
                                      : 0;
        if (r < 0)
            return r;
        depth += (token == SEXP_OPEN && r == 0) - (token == SEXP_CLOSE);
    }
    parser->setup->damaged |= token < 0 || depth != 0;
    return token == -ENOMEM ? token : end_mapping(parser);
}

int magic_setup_parse(Bytes text, MagicSetup *ret) {
    _cleanup_(magic_setup_clear) MagicSetup setup = {0};
    _cleanup_(parser_clear) Parser parser = {&setup, cursor_over(text)};

    if (parse_tokens(&parser) < 0)
        return -ENOMEM;

    if ((parser.seen & TIME_KEYS) == TIME_KEYS) {
        setup.time_shift = parser.numbers[KEY_TIME_SHIFT];
        setup.time_mult = parser.numbers[KEY_TIME_MULT];
        setup.time_zero = parser.numbers[KEY_TIME_ZERO];
    }
    setup.max_nonturbo_ratio = parser.numbers[KEY_RATIO];
    setup.pid = parser.numbers[KEY_PID];
    setup.damaged |= parser.seen != SETUP_KEYS;
    *ret = TAKE_STRUCT(setup);
    return 0;
}

void magic_setup_clear(MagicSetup *setup) {
    ARRAY_FOREACH(mapping, &setup->mappings)
        free(mapping->filename);
    array_clear(&setup->mappings);
}
