#include "client/source/sexp.h"

#include <ctype.h>

static int peek(const Cursor *cursor) {
    return cursor->left > 0 ? *cursor->at : EOF;
}

static void skip_blanks_and_comments(Cursor *cursor) {
    bool in_comment = false;

    for (int next; (next = peek(cursor)) != EOF; cursor_skip(cursor, 1)) {
        in_comment = next == ';' || (in_comment && next != '\n');
        if (!in_comment && !isspace(next))
            break;
    }
}

/* After a backslash, sexplib's three digits are decimal. */
static uint8_t read_escape(Cursor *cursor) {
    static const char letters[] = "ntrb\"\\", meanings[] = "\n\t\r\b\"\\";
    const uint8_t *at = cursor->at;

    if (cursor->left >= 3 && isdigit(at[0]) && isdigit(at[1]) && isdigit(at[2])) {
        cursor_skip(cursor, 3);
        return (uint8_t)((at[0] - '0') * 100 + (at[1] - '0') * 10 + (at[2] - '0'));
    }

    const char *letter = peek(cursor) > 0 ? strchr(letters, peek(cursor)) : NULL;
    if (!letter)
        return '\\';

    cursor_skip(cursor, 1);
    return (uint8_t)meanings[letter - letters];
}

static int read_quoted(Cursor *cursor, Buffer *atom) {
    cursor_skip(cursor, 1);
    for (uint8_t byte; (byte = cursor_u8(cursor)) != '"';) {
        if (cursor->failed)
            return -EBADMSG;
        if (ARRAY_PUSH(atom, byte == '\\' ? read_escape(cursor) : byte) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool ends_bare_atom(int next) {
    return next == EOF || next == '(' || next == ')' || next == '"' || next == ';' || isspace(next);
}

static int read_bare(Cursor *cursor, Buffer *atom) {
    while (!ends_bare_atom(peek(cursor)))
        if (ARRAY_PUSH(atom, cursor_u8(cursor)) < 0)
            return -ENOMEM;
    return 0;
}

int sexp_next(Cursor *cursor, Buffer *atom) {
    skip_blanks_and_comments(cursor);

    int next = peek(cursor);
    if (next == EOF)
        return SEXP_END;
    if (next == '(' || next == ')')
        return cursor_u8(cursor) == '(' ? SEXP_OPEN : SEXP_CLOSE;

    atom->count = 0;
    int r = next == '"' ? read_quoted(cursor, atom) : read_bare(cursor, atom);
    if (r >= 0)
        r = ARRAY_PUSH(atom, '\0');
    return r < 0 ? r : SEXP_ATOM;
}
