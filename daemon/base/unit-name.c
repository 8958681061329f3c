#include "daemon/base/unit-name.h"

#include <ctype.h>

#include "common/text.h"

enum { MAX_UNIT_BYTES = 255 };

static bool fits_in_unit(char c) {
    return (isascii(c) && isalnum(c)) || (c && strchr(":-_.\\@", c));
}

int unit_name_complete(const char *given, char **ret, Error *error) {
    static const char *const others[] = {".automount", ".device", ".mount",  ".path",  ".slice",
                                         ".socket",    ".swap",   ".target", ".timer", NULL};
    const char *suffix = strrchr(given, '.') ?: "";
    size_t length = 0;

    while (fits_in_unit(given[length]))
        length++;
    if (length == 0 || given[length] || length > MAX_UNIT_BYTES || suffix == given)
        return error_set(error, -EINVAL, "'%.80s' is not the name of a unit", given);
    if (text_lookup(others, suffix) >= 0)
        return error_set(error, -EINVAL, "%s is neither a service nor a scope", given);

    bool complete = streq(suffix, ".service") || streq(suffix, ".scope");
    if ((complete ? suffix : given + length)[-1] == '@')
        return error_set(error, -EINVAL, "%s is a template; name one of its instances", given);

    *ret = text_format("%s%s", given, complete ? "" : ".service");
    return *ret ? 0 : error_oom(error);
}

bool unit_name_means(const char *given, const char *unit) {
    const char *rest = unit ? skip_prefix(unit, given) : NULL;

    return rest && (!*rest || streq(rest, ".service"));
}
