#include "client/alerts/pem.h"

#include "common/io.h"
#include "common/text.h"

int pem_load(const char *path, char **ret, Error *error) {
    _cleanup_free_ char *text = NULL;

    int r = read_text_at(AT_FDCWD, path, MIB, &text);
    if (r < 0)
        return error_set_errno(error, r, "cannot read %s", path);
    if (!strstr(text, "-----BEGIN "))
        return error_set(error, -EINVAL, "%s is not in PEM format", path);

    *ret = strdup(skip_prefix(text, "\ufeff") ?: text);
    return *ret ? 0 : error_oom(error);
}
