/* Splits an S-expression, as OCaml's sexplib writes them, into tokens. */
#pragma once

#include "common/cursor.h"

typedef enum SexpToken { SEXP_END, SEXP_OPEN, SEXP_CLOSE, SEXP_ATOM } SexpToken;

/*
 * Returns a SexpToken, -ENOMEM, or -EBADMSG if the text ends inside quotes. For an atom, `atom`
 * holds its text, with the escapes undone, and then a NUL.
 */
int sexp_next(Cursor *cursor, Buffer *atom);
