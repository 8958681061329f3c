/* The bearer token that a sender must show, or that Alertmanager is shown. */
#pragma once

#include "common/error.h"

enum { TOKEN_MAX_BYTES = 1024 };

/* Padded with zeros, so that a comparison need not depend on its length. */
typedef struct Token {
    char text[TOKEN_MAX_BYTES + 1];
} Token;

/* The file holds one line. White space around it and a byte-order mark are no part of it. */
int token_load(const char *path, Token *ret, Error *error);

/* Of an Authorization header, which may be NULL. The time it takes tells nothing of the token. */
bool token_admits(const Token *token, const char *authorization);
