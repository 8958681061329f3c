#include "client/alerts/token.h"

#include <ctype.h>
#include <strings.h>

#include "common/io.h"
#include "common/text.h"

#define SCHEME "Bearer "

int token_load(const char *path, Token *ret, Error *error) {
    _cleanup_(array_clear) Buffer file = {0};
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);

    int r = fd < 0 ? negative_errno() : read_to_end(fd, 64 * KIB, &file);
    if (r < 0)
        return error_set_errno(error, r, "cannot read the token file %s", path);

    char *text = (char *)file.items;
    if (strlen(text) != file.count)
        return error_set(error, -EINVAL, "the token file %s is not UTF-8 text; save it as UTF-8",
                         path);

    text = text_trim((char *)skip_prefix(text, "\ufeff") ?: text);
    if (!*text)
        return error_set(error, -EINVAL,
                         "the token file %s is empty; fill it with 'openssl rand -hex 32'", path);
    if (strlen(text) > TOKEN_MAX_BYTES)
        return error_set(error, -EINVAL, "the token in %s is over the limit of %d bytes", path,
                         TOKEN_MAX_BYTES);
    for (const char *c = text; *c; c++)
        if (iscntrl((unsigned char)*c))
            return error_set(error, -EINVAL, "the token file %s must hold one line of text", path);

    *ret = (Token){0};
    memcpy(ret->text, text, strlen(text));
    return 0;
}

bool token_admits(const Token *token, const char *authorization) {
    volatile unsigned char difference = 0;
    Token shown = {0};

    if (!authorization || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
        return false;

    const char *text = authorization + strlen(SCHEME);
    text += strspn(text, " \t");

    size_t length = strlen(text);
    while (length > 0 && isblank((unsigned char)text[length - 1]))
        length--;
    memcpy(shown.text, text, MIN(length, sizeof(shown.text)));

    for (size_t i = 0; i < sizeof(shown.text); i++)
        difference |= shown.text[i] ^ token->text[i];
    return difference == 0;
}
