#include "common/symbols/function-names.h"

#include <ctype.h>

#include "common/symbols/demangle.h"
#include "common/text.h"

typedef struct Slice {
    const char *start, *end;
} Slice;

static Slice whole(const char *text) {
    return (Slice){text, text + strlen(text)};
}

static bool is_word_byte(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

/* Spaces do not count: "f(char*, int)" is "f(char *,int)". */
static bool spells(Slice slice, const char *name) {
    for (const char *at = slice.start;; at++, name++) {
        while (at < slice.end && *at == ' ')
            at++;
        name += strspn(name, " ");
        if (at == slice.end || *at != *name)
            return at == slice.end && !*name;
    }
}

static Slice without_last_group(Slice slice, char open, char close) {
    int depth = 0;

    if (slice.end > slice.start && slice.end[-1] == close)
        for (const char *at = slice.end - 1; at > slice.start; at--) {
            depth += (*at == close) - (*at == open);
            if (depth == 0)
                return (Slice){slice.start, at};
        }
    return slice;
}

/* "f<int>" in C++, and "f::<i32>" in Rust. */
static Slice without_type_arguments(Slice slice) {
    slice = without_last_group(slice, '<', '>');
    if (slice.end - slice.start > 2 && slice.end[-1] == ':' && slice.end[-2] == ':')
        slice.end -= 2;
    return slice;
}

/* A .cold or .part is only a piece of its function, and keeps its suffix. */
static Slice without_clone_suffix(const char *text) {
    static const char *const clones[] = {".constprop.", ".isra.", ".lto_priv.", ".llvm.",
                                         ".__uniq."};
    Slice slice = whole(text);

    if (strstr(text, ".cold") || strstr(text, ".part."))
        return slice;
    for (size_t i = 0; i < ELEMENTSOF(clones); i++) {
        const char *suffix = strstr(text, clones[i]);

        slice.end = suffix ? MIN(slice.end, suffix) : slice.end;
    }
    return slice;
}

/* From "int ns::f<int>(int) const" to "ns::f<int>". Only a template shows its return type. */
static Slice without_signature(Slice slice) {
    const char *close = memrchr(slice.start, ')', (size_t)(slice.end - slice.start));

    if (!close || (close + 1 < slice.end && close[1] != ' '))
        return slice;

    slice = without_last_group((Slice){slice.start, close + 1}, '(', ')');
    slice = without_last_group(slice, '[', ']'); /* [abi:cxx11] */
    int depth = 0;
    for (const char *at = slice.end - 1; slice.end[-1] == '>' && at > slice.start; at--) {
        depth += (*at == '>' || *at == ')') - (*at == '<' || *at == '(');
        if (depth == 0 && *at == ' ')
            return (Slice){at + 1, slice.end};
    }
    return slice;
}

/* Most symbols can be ruled out without demangling them, as manglers keep identifiers whole. */
static bool has_last_identifier(const char *symbol, const char *name) {
    Slice bare = without_type_arguments(without_signature(whole(name)));
    const char *start = bare.end;

    while (start > bare.start && is_word_byte(start[-1]))
        start--;
    return strstr(name, "operator") || strstr(name, "std::") ||
           memmem(symbol, strlen(symbol), start, (size_t)(bare.end - start));
}

static bool is_spelling_of(Slice full, const char *name) {
    Slice bare = without_signature(full);

    return spells(full, name) || spells(bare, name) || spells(without_type_arguments(bare), name);
}

static bool symbol_is_named(Slice symbol, const char *name) {
    _cleanup_free_ char *text = strndup(symbol.start, (size_t)(symbol.end - symbol.start));
    Demangled buffer;

    return text && (streq(text, name) ||
                    is_spelling_of(without_clone_suffix(demangle(text, &buffer)), name));
}

static Slice without_suffix(const char *text, const char *suffix) {
    Slice slice = whole(text);

    if (strlen(text) <= strlen(suffix) || !streq(slice.end - strlen(suffix), suffix))
        return (Slice){0};
    return (Slice){text, slice.end - strlen(suffix)};
}

/*
 * The symbol of the coroutine whose body this is, or nothing. clang adds ".resume" to it. gcc adds
 * ".actor", and from version 12 puts it in the name of the parameter's type: "15_Z5servei.Frame".
 */
static Slice coroutine_of(const char *symbol) {
    const char *frame = strstr(symbol, ".Frame");
    Slice actor = without_suffix(symbol, ".actor");

    if (!actor.start)
        return without_suffix(symbol, ".resume");
    for (const char *at = frame; at && at > symbol; at--) {
        char *start;
        long length = isdigit((unsigned char)*at) ? strtol(at, &start, 10) : 0;

        if (length > 0 && length == frame - start + (long)strlen(".Frame"))
            return (Slice){start, frame};
    }
    return actor;
}

/* Rust has two manglings, which demangle differently. */
static bool is_first_closure_of(const char *symbol, const char *name) {
    Demangled buffer;
    const char *text = demangle(symbol, &buffer);
    Slice outer = without_suffix(text, "::{{closure}}");

    outer = outer.start ? outer : without_suffix(text, "::{closure#0}");
    return outer.start && is_spelling_of(outer, name);
}

FunctionMatch function_match(const char *symbol, const char *name) {
    if (streq(symbol, name))
        return MATCH_WHOLE;
    if (!*name || !has_last_identifier(symbol, name))
        return MATCH_NONE;

    const char *part = strstr(symbol, ".cold") ? NULL : strstr(symbol, ".part.");
    Slice coroutine = coroutine_of(symbol);

    /* The symbol table of a debug file may have a version after the name. */
    if (symbol_is_named((Slice){symbol, symbol + strcspn(symbol, "@")}, name))
        return coroutine.start ? MATCH_COROUTINE : MATCH_WHOLE;
    if (part && symbol_is_named((Slice){symbol, part}, name))
        return MATCH_PART;
    if (coroutine.start && symbol_is_named(coroutine, name))
        return MATCH_COROUTINE;
    return is_first_closure_of(symbol, name) ? MATCH_CLOSURE : MATCH_NONE;
}

enum { LONGEST_NEAR_NAME = sizeof(((NearNames *)0)->items[0].text) - 1 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Without regard to case. Swapping two neighbours is one edit. */
static uint32_t edit_distance(const char *a, const char *b) {
    uint32_t rows[3][LONGEST_NEAR_NAME + 1] = {0};
    size_t height = strlen(a), width = strlen(b);

    for (size_t j = 0; j <= width; j++)
        rows[0][j] = (uint32_t)j;
    for (size_t i = 1; i <= height; i++) {
        const uint32_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        uint32_t *row = rows[i % 3];

        row[0] = (uint32_t)i;
        for (size_t j = 1; j <= width; j++) {
            row[j] = MIN(above[j], row[j - 1]) + 1;
            row[j] = MIN(row[j], above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[height % 3][width];
}

void function_offer_as_near(const char *symbol, const char *name, NearNames *near) {
    Demangled buffer;
    Slice bare = without_signature(without_clone_suffix(demangle(symbol, &buffer)));
    char text[LONGEST_NEAR_NAME + 1], wanted[LONGEST_NEAR_NAME + 1];

    if (bare.end - bare.start > LONGEST_NEAR_NAME || strstr(symbol, ".cold"))
        return;
    snprintf(text, sizeof(text), "%.*s", (int)(bare.end - bare.start), bare.start);
    snprintf(wanted, sizeof(wanted), "%.*s", (int)(without_signature(whole(name)).end - name),
             name);

    /* Someone may have left out the namespace, the class or the package. */
    const char *last = text + strlen(text);
    while (last > text && is_word_byte(last[-1]))
        last--;
    uint32_t distance = MIN(edit_distance(wanted, text), edit_distance(wanted, last));
    uint32_t tolerance = 1 + (uint32_t)strlen(wanted) / 5;
    if (distance > tolerance && strlen(wanted) > 3 && strcasestr(text, wanted))
        distance = tolerance;
    if (distance <= tolerance)
        near_names_add(near, distance, text);
}
