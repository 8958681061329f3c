#include "common/settings.h"

#include <ctype.h>

#include "common/io.h"
#include "common/quantity.h"
#include "common/text.h"

#define SETTINGS_MAX_BYTES MIB
#define NO_BREAK_SPACE "\u00a0"

int setting_timeout(const char *value, void *member, Error *error) {
    int r = parse_duration(value, member, error);

    if (r >= 0 && *(uint64_t *)member == 0)
        return error_set(error, -EINVAL, "the duration must be above 0");
    return r;
}

/* grace-period, grace_period and GracePeriod are one key. */
static bool same_key(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, "-_ ");
        b += strspn(b, "-_ ");
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

typedef struct Reader {
    const char *section;
    const SettingsKeys *keys;
    SettingsSection *enter; /* In place of those two. */
    void *context;
    SettingsKeys entered[2];
    const char *heading; /* Of the current section; empty before the first. */
} Reader;

/* Text pasted from a web page has no-break spaces. Only one that follows a quote may be meant. */
static void make_spaces_plain(char *line) {
    char *out = line;

    while (*line && !strchr("\"'", *line)) {
        bool no_break = skip_prefix(line, NO_BREAK_SPACE);

        *out++ = *(no_break ? " " : line);
        line += no_break ? strlen(NO_BREAK_SPACE) : 1;
    }
    memmove(out, line, strlen(line) + 1);
}

/* Cuts the next line off *rest, and returns it without its comment and the spaces around it. */
static char *take_line(char **rest) {
    char *line = *rest, *end = line + strcspn(line, "\r\n");

    *rest = !*end ? NULL : end + (skip_prefix(end, "\r\n") ? 2 : 1);
    *end = '\0';
    make_spaces_plain(line);
    for (char *c = line; *c; c++)
        if ((*c == '#' || *c == ';') && (c == line || isspace((unsigned char)c[-1])))
            end = MIN(end, c);
    *end = '\0';
    return text_trim(line);
}

/* A flag of the command line is a yes or a no here. */
static int set_flag(const char *value, bool *flag, Error *error) {
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1", NULL};
    int index = text_lookup(words, value);

    *flag = index % 2 == 1;
    return index < 0 ? error_set(error, -EINVAL, "'%s' is not yes or no", value) : 0;
}

static int set_value(const Option *key, void *member, const char *value, Error *error) {
    size_t length = strlen(value);
    bool quoted =
        length >= 2 && strchr("\"'", *value) && strchr(value + 1, *value) == value + length - 1;
    _cleanup_free_ char *bare = quoted ? strndup(value + 1, length - 2) : strdup(value);
    if (!bare)
        return error_oom(error);

    int r =
        key->parse == option_flag ? set_flag(bare, member, error) : key->parse(bare, member, error);
    return r < 0 ? error_set(error, r, "%s: %s", key->name, error->text) : 0;
}

static int check_section(Reader *reader, Error *error) {
    if (reader->enter && !reader->entered[0].table)
        return reader->enter(reader->context, reader->heading, reader->entered, error);
    if (!reader->enter && *reader->heading && !same_key(reader->heading, reader->section))
        return error_set(error, -EINVAL, "unknown section [%s]; the only one is [%s]",
                         reader->heading, reader->section);
    return 0;
}

static int set_key(Reader *reader, const char *name, const char *value, Error *error) {
    int r = check_section(reader, error);
    if (r < 0)
        return r;

    for (const SettingsKeys *keys = reader->keys; keys->table; keys++)
        for (const Option *key = keys->table; key->name; key++)
            if (same_key(key->name, name))
                return set_value(key, (char *)keys->settings + key->offset, value, error);
    return error_set(error, -EINVAL, "unknown key '%s'", name);
}

/* "[heading]", "key = value" or "key: value" */
static int read_line(Reader *reader, char *line, Error *error) {
    char *separator = strpbrk(line, *line == '[' ? "]" : "=:");
    if (!separator)
        return error_set(error, -EINVAL, "expected 'key = value'");

    *separator = '\0';
    if (*line != '[')
        return set_key(reader, text_trim(line), text_trim(separator + 1), error);

    reader->heading = text_trim(line + 1);
    reader->entered[0].table = NULL;
    return 0;
}

static int read_with(Reader *reader, const char *path, Error *error) {
    _cleanup_(array_clear) Buffer text = {0};
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    /* A FIFO that nobody writes must not hang the open, but a pipe's writer may be slow. */
    int r = fd < 0 || fcntl(fd, F_SETFL, 0) < 0 ? negative_errno()
                                                : read_to_end(fd, SETTINGS_MAX_BYTES, &text);
    if (r < 0)
        return error_set_errno(error, r, "cannot read %s", path);

    char *start = (char *)text.items;
    if (strlen(start) != text.count)
        return error_set(error, -EINVAL, "%s is not UTF-8 text; save it as UTF-8", path);

    char *rest = (char *)skip_prefix(start, "\ufeff") ?: start;
    reader->heading = "";
    for (int number = 1; rest; number++) {
        char *line = take_line(&rest);

        if (*line && read_line(reader, line, error) < 0)
            return error_set(error, -EINVAL, "%s:%d: %s", path, number, error->text);
    }
    return 0;
}

int settings_read(const char *path, const char *section, const SettingsKeys *keys, Error *error) {
    return read_with(&(Reader){section, keys}, path, error);
}

int settings_read_sections(const char *path, SettingsSection *enter, void *context, Error *error) {
    Reader reader = {.keys = reader.entered, enter, context};

    return read_with(&reader, path, error);
}
