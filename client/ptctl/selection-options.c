/* The values of --thread, --from and --to, as people type them. */
#include "client/ptctl/reading.h"
#include "common/quantity.h"
#include "common/text.h"

#define SEPARATORS ", \t\r\n"
#define MINUS_SIGN "\u2212"

int option_threads(const char *value, void *member, Error *error) {
    _cleanup_free_ char *copy = strdup(value);
    ThreadChoice *choice = member;
    uint64_t tid;

    if (!copy)
        return error_oom(error);
    if (!value[strspn(value, SEPARATORS)])
        return error_set(error, -EINVAL, "the value is empty");

    for (char *word, *rest = copy; (word = strtok_r(rest, SEPARATORS, &rest));) {
        if (parse_number(word, 0, INT32_MAX, &tid, error) < 0)
            return error_set(error, -EINVAL, "'%s' is not a thread's id", word);
        if (choice->count == ELEMENTSOF(choice->tids))
            return error_set(error, -E2BIG, "at most %zu threads can be named", choice->count);
        choice->tids[choice->count++] = (pid_t)tid;
    }
    return 0;
}

static int parse_moment(const char *text, Moment *ret, Error *error) {
    const char *rest;

    if ((rest = skip_prefix(text, "@"))) {
        ret->anchor = ON_CLOCK;
        if (parse_number(rest, 0, INT64_MAX, &ret->ns, error) >= 0)
            return 0;
    } else if ((rest = skip_prefix(text, "-") ?: skip_prefix(text, MINUS_SIGN))) {
        ret->anchor = BEFORE_END;
    } else {
        ret->anchor = AFTER_START;
        rest = skip_prefix(text, "+") ?: text;
    }
    return parse_duration(rest, &ret->ns, error);
}

int option_moment(const char *value, void *member, Error *error) {
    int r = parse_moment(value + strspn(value, " \t"), member, error);

    if (r == -EINVAL)
        return error_set(error, r,
                         "'%s' is not a time such as 1.5ms (after the start), -2ms (before the "
                         "end) or @422896530300 (an event's ts)",
                         value);
    return r;
}
