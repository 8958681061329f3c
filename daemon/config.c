#include "daemon/config.h"

#include <ctype.h>
#include <ini.h>
#include <strings.h>

#include "common/io.h"
#include "common/options.h"
#include "common/quantity.h"
#include "common/text.h"
#include "daemon/engine/ring.h"
#include "proto/varlink.h"

#define SYSTEM_CONFIG "/etc/pttrace/pttraced.conf"
#define SYSTEM_STORE "/var/lib/pttrace"
#define CONFIG_MAX_BYTES MIB

static int parse_mode(const char *value, void *member, Error *error) {
    char *end;
    unsigned long mode = strtoul(value, &end, 8);

    if (!isdigit((unsigned char)*value) || *end || mode > 0777)
        return error_set(error, -EINVAL, "'%s' is not a mode such as 0660", value);
    *(mode_t *)member = (mode_t)mode;
    return 0;
}

static int parse_path(const char *value, void *member, Error *error) {
    if (*value != '/')
        return error_set(error, -EINVAL, "'%s' is not an absolute path", value);
    return option_text(value, member, error);
}

static int parse_timeout(const char *value, void *member, Error *error) {
    int r = parse_duration(value, member, error);

    if (r >= 0 && *(uint64_t *)member == 0)
        return error_set(error, -EINVAL, "the duration must be above 0");
    return r;
}

static int parse_buffer(const char *value, void *member, Error *error) {
    int r = option_size(value, member, error);

    return r < 0 ? r : ring_check_size(*(uint64_t *)member, error);
}

static const struct {
    const char *name;
    OptionParser *parse;
    size_t offset;
} keys[] = {
    {"socket", parse_path, offsetof(Config, socket)},
    {"socket-group", option_text, offsetof(Config, socket_group)},
    {"socket-mode", parse_mode, offsetof(Config, socket_mode)},
    {"alerts-user", option_text, offsetof(Config, alerts_user)},
    {"store", parse_path, offsetof(Config, store)},
    {"grace-period", option_duration, offsetof(Config, grace_period_ns)},
    {"worker-timeout", parse_timeout, offsetof(Config, worker_timeout_ns)},
    {"buffer", parse_buffer, offsetof(Config, buffer_bytes)},
};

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
    Config *config;
    char *rest;
    int line;
    int failed_line;
    Error *error;
} Reader;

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
    for (char *c = line; *c; c++)
        if ((*c == '#' || *c == ';') && (c == line || isspace((unsigned char)c[-1])))
            end = MIN(end, c);
    *end = '\0';

    if (snprintf(out, (size_t)size, "%s", text_trim(line)) >= size - 1) {
        reader->failed_line = reader->line;
        error_format(reader->error, 0, "the line is over the limit of %d bytes", size - 2);
        return NULL;
    }
    return out;
}

static int set_key(Config *config, const char *section, const char *key, const char *value,
                   Error *error) {
    if (*section && !same_key(section, "daemon"))
        return error_set(error, -EINVAL, "unknown section [%s]; the only one is [daemon]", section);

    size_t length = strlen(value);
    bool quoted = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
    _cleanup_free_ char *bare = quoted ? strndup(value + 1, length - 2) : strdup(value);
    if (!bare)
        return error_oom(error);

    for (size_t i = 0; i < ELEMENTSOF(keys); i++) {
        if (!same_key(keys[i].name, key))
            continue;

        int r = keys[i].parse(bare, (char *)config + keys[i].offset, error);
        return r < 0 ? error_set(error, r, "%s: %s", keys[i].name, error->text) : 0;
    }
    return error_set(error, -EINVAL, "unknown key '%s'", key);
}

static int on_pair(void *context, const char *section, const char *key, const char *value) {
    Reader *reader = context;

    if (set_key(reader->config, section, key, value, reader->error) < 0)
        reader->failed_line = reader->line;
    return !reader->failed_line;
}

static int read_file(Config *config, const char *path, bool optional, Error *error) {
    _cleanup_(array_clear) Buffer text = {0};
    _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && optional)
        return 0;

    int r = fd < 0 ? negative_errno() : read_to_end(fd, CONFIG_MAX_BYTES, &text);
    if (r < 0)
        return error_set_errno(error, r, "cannot read %s", path);

    char *start = (char *)text.items;
    if (strlen(start) != text.count)
        return error_set(error, -EINVAL, "%s is not UTF-8 text; save it as UTF-8", path);

    Reader reader = {config, (char *)skip_prefix(start, "\ufeff") ?: start, .error = error};
    int line = ini_parse_stream(next_line, &reader, on_pair, &reader);
    if (line != 0 && line != reader.failed_line)
        return error_set(error, -EINVAL, "%s:%d: expected 'key = value'", path, line);
    if (reader.failed_line)
        return error_set(error, -EINVAL, "%s:%d: %s", path, reader.failed_line, error->text);
    return 0;
}

/* As the XDG base directory specification has it. NULL if neither variable is set. */
static char *user_path(const char *variable, const char *below_home, const char *name) {
    const char *base = getenv(variable), *home = getenv("HOME");

    if (base && *base == '/')
        return text_format("%s/%s", base, name);
    return home && *home ? text_format("%s/%s/%s", home, below_home, name) : NULL;
}

int config_load(const char *path, Config *ret, Error *error) {
    _cleanup_(config_clear) Config config = {
        .socket_mode = geteuid() == 0 ? 0660 : 0600,
        .grace_period_ns = 300 * NS_PER_S,
        .worker_timeout_ns = 10 * NS_PER_S,
        .buffer_bytes = 4 * MIB,
    };
    _cleanup_free_ char *usual =
        geteuid() == 0 ? strdup(SYSTEM_CONFIG)
                       : user_path("XDG_CONFIG_HOME", ".config", "pttrace/pttraced.conf");

    int r = path || usual ? read_file(&config, path ?: usual, !path, error) : 0;
    if (r < 0)
        return r;

    *ret = TAKE_STRUCT(config);
    return 0;
}

int config_complete(Config *config, Error *error) {
    bool root = geteuid() == 0;

    if (!config->socket)
        config->socket = root ? strdup(SYSTEM_SOCKET) : user_socket_path();
    if (!config->socket)
        return error_set(error, -EINVAL, "XDG_RUNTIME_DIR is not set; give --socket PATH");

    if (!config->store)
        config->store =
            root ? strdup(SYSTEM_STORE) : user_path("XDG_STATE_HOME", ".local/state", "pttrace");
    if (!config->store)
        return error_set(error, -EINVAL, "HOME is not set; give --store DIR");
    return 0;
}

void config_clear(Config *config) {
    free(config->socket);
    free(config->socket_group);
    free(config->alerts_user);
    free(config->store);
    *config = (Config){0};
}
