#include "common/settings.h"

#include <ctype.h>
#include <ini.h>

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
    char *rest;
    int line;
    int failed_line;
    Error *error;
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

/* Hands inih one trimmed line, so that indentation does not read as a continuation. */
static char *next_line(char *out, int size, void *context) {
    Reader *reader = context;

    if (!reader->rest || reader->failed_line)
        return NULL;

    size_t length = strcspn(reader->rest, "\r\n");
    char *line = reader->rest, *end = line + length;
    reader->rest = !*end ? NULL : end + (skip_prefix(end, "\r\n") ? 2 : 1);
    reader->line++;
    *end = '\0';
    make_spaces_plain(line);
    for (char *c = line; *c; c++)
        if ((*c == '#' || *c == ';') && (c == line || isspace((unsigned char)c[-1])))
            end = MIN(end, c);
    *end = '\0';

    if (snprintf(out, (size_t)size, "%s", text_trim(line)) >= size - 1) {
        reader->failed_line = reader->line;
        error_format(reader->error, 0, "the line is over the limit of %d bytes", size - 2);
        return NULL;
    }
    if (*out == '[')
        reader->entered[0].table = NULL;
    return out;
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

static int check_section(Reader *reader, const char *section, Error *error) {
    if (reader->enter && reader->entered[0].table)
        return 0;
    if (reader->enter) {
        _cleanup_free_ char *heading = strdup(section);

        return heading ? reader->enter(reader->context, text_trim(heading), reader->entered, error)
                       : error_oom(error);
    }
    if (*section && !same_key(section, reader->section))
        return error_set(error, -EINVAL, "unknown section [%s]; the only one is [%s]", section,
                         reader->section);
    return 0;
}

static int set_key(Reader *reader, const char *section, const char *name, const char *value,
                   Error *error) {
    int r = check_section(reader, section, error);
    if (r < 0)
        return r;

    for (const SettingsKeys *keys = reader->keys; keys->table; keys++)
        for (const Option *key = keys->table; key->name; key++)
            if (same_key(key->name, name))
                return set_value(key, (char *)keys->settings + key->offset, value, error);
    return error_set(error, -EINVAL, "unknown key '%s'", name);
}

static int on_pair(void *context, const char *section, const char *key, const char *value) {
    Reader *reader = context;

    if (set_key(reader, section, key, value, reader->error) < 0)
        reader->failed_line = reader->line;
    return !reader->failed_line;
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

    reader->rest = (char *)skip_prefix(start, "\ufeff") ?: start;
    reader->error = error;

    int line = ini_parse_stream(next_line, reader, on_pair, reader);
    if (line != 0 && line != reader->failed_line)
        return error_set(error, -EINVAL, "%s:%d: expected 'key = value'", path, line);
    if (reader->failed_line)
        return error_set(error, -EINVAL, "%s:%d: %s", path, reader->failed_line, error->text);
    return 0;
}

int settings_read(const char *path, const char *section, const SettingsKeys *keys, Error *error) {
    return read_with(&(Reader){section, keys}, path, error);
}

int settings_read_sections(const char *path, SettingsSection *enter, void *context, Error *error) {
    Reader reader = {.keys = reader.entered, enter, context};

    return read_with(&reader, path, error);
}
