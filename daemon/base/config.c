#include "daemon/base/config.h"

#include <ctype.h>

#include "common/quantity.h"
#include "common/settings.h"
#include "common/text.h"
#include "proto/varlink.h"

#define SYSTEM_CONFIG "/etc/pttrace/pttraced.conf"
#define SYSTEM_STORE "/var/lib/pttrace"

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

static int limit_count(const char *value, void *member, Error *error) {
    return parse_number(value, 1, INT32_MAX, member, error);
}

static int limit_size(const char *value, void *member, Error *error) {
    return option_size(value, member, error);
}

#define LIMIT_KEYS(resource, key, unit)                                               \
    {key, .parse = limit_##unit, offsetof(Config, limits.resources[resource].total)}, \
        {key "-per-user", .parse = limit_##unit,                                      \
         offsetof(Config, limits.resources[resource].per_user)},

static int parse_depth(const char *value, void *member, Error *error) {
    enum { DEEPEST_CALL = 4, DEEPEST_SAFE = 256 };
    uint64_t depth = 0;

    int r = parse_number(value, DEEPEST_CALL, DEEPEST_SAFE, &depth, error);
    *(uint32_t *)member = (uint32_t)depth;
    return r;
}

static int parse_buffer(const char *value, void *member, Error *error) {
    int r = option_size(value, member, error);

    return r < 0 ? r : ring_check_size(*(uint64_t *)member, error);
}

static const Option keys[] = {
    {"socket", .parse = parse_path, offsetof(Config, socket)},
    {"socket-group", .parse = option_text, offsetof(Config, socket_group)},
    {"socket-mode", .parse = parse_mode, offsetof(Config, socket_mode)},
    {"alerts-user", .parse = option_text, offsetof(Config, alerts_user)},
    {"store", .parse = parse_path, offsetof(Config, store)},
    {"grace-period", .parse = option_duration, offsetof(Config, grace_period_ns)},
    {"worker-timeout", .parse = setting_timeout, offsetof(Config, worker_timeout_ns)},
    {"buffer", .parse = parse_buffer, offsetof(Config, buffer_bytes)},
    {"hooks", .parse = option_flag, offsetof(Config, hooks)},
    {"read-memory", .parse = option_flag, offsetof(Config, read_memory)},
    {"max-recording-age", .parse = setting_timeout, offsetof(Config, limits.recording_age_ns)},
    {"max-message-size", .parse = option_size, offsetof(Config, limits.message_bytes)},
    {"max-message-depth", .parse = parse_depth, offsetof(Config, limits.message_depth)},
    {"request-timeout", .parse = setting_timeout, offsetof(Config, limits.request_ns)},
    // clang-format off
    RESOURCE_TABLE(LIMIT_KEYS)
    {0},
    // clang-format on
};

/* As the XDG base directory specification has it. NULL if neither variable is set. */
static char *user_path(const char *variable, const char *below_home, const char *name) {
    const char *base = getenv(variable), *home = getenv("HOME");

    if (base && *base == '/')
        return text_format("%s/%s", base, name);
    return home && *home ? text_format("%s/%s/%s", home, below_home, name) : NULL;
}

static int read_file(Config *config, const char *path, bool optional, Error *error) {
    const SettingsKeys tables[] = {{keys, config}, {command_keys, &config->after_recording}, {0}};

    config->drop_ins = text_format("%.*ssessions.d", (int)(path_basename(path) - path), path);
    if (!config->drop_ins)
        return error_oom(error);

    int r = settings_read(path, "daemon", tables, error);
    return r == -ENOENT && optional ? 0 : r;
}

int config_load(const char *path, Config *ret, Error *error) {
    _cleanup_(config_clear) Config config = {
        .socket_mode = geteuid() == 0 ? 0660 : 0600,
        .grace_period_ns = 300 * NS_PER_S,
        .worker_timeout_ns = 10 * NS_PER_S,
        .buffer_bytes = 4 * MIB,
        .hooks = true,
        .read_memory = true,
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
    free(config->drop_ins);
    command_clear(&config->after_recording);
    *config = (Config){0};
}
