#include "client/alerts/config.h"

#include <strings.h>
#include <sys/utsname.h>

#include "common/settings.h"
#include "common/text.h"
#include "proto/attach-options.h"
#include "proto/trigger-spec.h"

#define SYSTEM_CONFIG "/etc/pttrace/alerts.conf"
#define SYSTEM_STATE "/var/lib/pttrace-alerts"
#define BLANKS " \t"
#define DEFAULT_LISTEN "127.0.0.1:9779"
#define DEFAULT_RETRY_NS (120 * NS_PER_S)
#define DEFAULT_REQUEST_TIMEOUT_NS (10 * NS_PER_S)
#define DEFAULT_POLL_INTERVAL_NS (5 * NS_PER_S)
#define DEFAULT_POLL_TIMEOUT_NS (10 * NS_PER_S)

enum { DEFAULT_RATE_LIMIT = 6 };

static int parse_template(const char *value, void *member, Error *error) {
    int r = rule_check_template(value, error);

    return r < 0 ? r : option_text(value, member, error);
}

/* Whether a label's name and an operator, such as = or !~, come next. */
static bool starts_matcher(const char *text) {
    text += strspn(text, BLANKS);

    size_t name = strcspn(text, BLANKS "=!,\"");
    text += name + strspn(text + name, BLANKS);
    return name > 0 && (*text == '=' || skip_prefix(text, "!=") || skip_prefix(text, "!~"));
}

/* Cuts the first KEY=VALUE off a list. A comma is part of a value if it starts no other pair. */
static char *next_pair(char **list) {
    char *pair = TAKE_PTR(*list);
    bool quoted = false;

    for (char *c = pair; *c && !*list; c++) {
        quoted ^= *c == '"';
        if (*c == ',' && !quoted && (starts_matcher(c + 1) || !c[1])) {
            *c = '\0';
            *list = c + 1;
        }
    }
    return pair;
}

/* Bare values that were surely meant as something else: a=~b, a==b, a='b', a=b and c=d. */
static bool is_expression(const char *value) {
    for (const char *c = value; (c = strpbrk(c, BLANKS ";&|")); c++)
        if (starts_matcher(c + 1))
            return true;
    return *value && strchr("~=\"'", *value);
}

static int add_pair(Labels *labels, char *pair, const char *line, Error *error) {
    char *value = pair, *key = text_trim(strsep(&value, "="));
    if (!value || !*key)
        return error_set(error, -EINVAL, "'%s' is not of the form KEY=VALUE", line);

    value = text_trim(value);
    size_t length = strlen(value);
    bool quoted = length >= 2 && *value == '"' && strchr(value + 1, '"') == value + length - 1;
    if (strpbrk(key, "!{,") || (!quoted && is_expression(value)))
        return error_set(error, -EINVAL,
                         "in '%s': give exact KEY=VALUE pairs with commas between them, and put an "
                         "unusual VALUE in double quotes",
                         line);
    if (labels_get(labels, key))
        return error_set(error, -EINVAL, "'%s' is given twice; write a rule for each value", key);

    if (quoted)
        value++ [length - 1] = '\0';
    return labels_set(labels, key, value) < 0 ? error_oom(error) : 0;
}

/* Also as Prometheus writes them: team="payments", severity="page" */
static int parse_labels(const char *line, void *member, Error *error) {
    _cleanup_free_ char *copy = strdup(line);
    if (!copy)
        return error_oom(error);

    char *rest = copy;
    int r;
    do
        r = add_pair(member, next_pair(&rest), line, error);
    while (r >= 0 && rest && *rest);
    return r;
}

static int parse_label_template(const char *value, void *member, Error *error) {
    int r = rule_check_template(strchrnul(value, '='), error);

    return r < 0 ? r : parse_labels(value, member, error);
}

static int add_spec(const char *value, bool slow, Strings *specs, Error *error) {
    TriggerSpec spec;

    int r = trigger_spec_parse(value, slow, &spec, error);
    if (r < 0)
        return r;
    return strings_add(specs, "%s", value) < 0 ? error_oom(error) : 0;
}

static int parse_on_call(const char *value, void *member, Error *error) {
    return add_spec(value, false, member, error);
}

static int parse_on_slow(const char *value, void *member, Error *error) {
    return add_spec(value, true, member, error);
}

int option_alertmanager(const char *value, void *member, Error *error) {
    Strings *urls = member;

    if (urls->count == MAX_ALERTMANAGERS)
        return error_set(error, -EINVAL, "there can be %d at most", MAX_ALERTMANAGERS);
    return strings_add(urls, "%s", value) < 0 ? error_oom(error) : 0;
}

static int parse_filled(const char *value, void *member, Error *error) {
    return *value ? option_text(value, member, error)
                  : error_set(error, -EINVAL, "the value is empty");
}

static const Option general_keys[] = {
    {"token-file", .parse = option_text, offsetof(AlertsConfig, token_file)},
    {"listen", .parse = option_text, offsetof(AlertsConfig, listen)},
    {"socket", .parse = option_text, offsetof(AlertsConfig, socket)},
    {"tls-cert", .parse = option_text, offsetof(AlertsConfig, tls_cert)},
    {"tls-key", .parse = option_text, offsetof(AlertsConfig, tls_key)},
    {"rate-limit", .parse = option_count, offsetof(AlertsConfig, rate_limit)},
    {"retry-for", .parse = option_duration, offsetof(AlertsConfig, retry_ns)},
    {"request-timeout", .parse = setting_timeout, offsetof(AlertsConfig, request_timeout_ns)},
    {"state-directory", .parse = parse_filled, offsetof(AlertsConfig, state_directory)},
    {"alertmanager", .parse = option_alertmanager, offsetof(AlertsConfig, polling.urls)},
    {"alertmanager-token-file", .parse = parse_filled, offsetof(AlertsConfig, polling.token_file)},
    {"alertmanager-ca-file", .parse = parse_filled, offsetof(AlertsConfig, polling.ca_file)},
    {"alertmanager-match", .parse = parse_labels, offsetof(AlertsConfig, polling.match)},
    {"host", .parse = parse_filled, offsetof(AlertsConfig, polling.host)},
    {"poll-interval", .parse = setting_timeout, offsetof(AlertsConfig, polling.interval_ns)},
    {"poll-timeout", .parse = setting_timeout, offsetof(AlertsConfig, polling.timeout_ns)},
    {0},
};

static const Option rule_keys[] = {
    {"match", .parse = parse_labels, offsetof(Rule, match)},
    {"session", .parse = parse_template, offsetof(Rule, session)},
    {"pid", .parse = parse_template, offsetof(Rule, pid)},
    {"unit", .parse = parse_template, offsetof(Rule, unit)},
    {"cgroup", .parse = parse_template, offsetof(Rule, cgroup)},
    {"container", .parse = parse_template, offsetof(Rule, container)},
    {"label", .parse = parse_label_template, offsetof(Rule, session_labels)},
    {"on-call", .parse = parse_on_call, offsetof(Rule, functions.on_call)},
    {"on-slow", .parse = parse_on_slow, offsetof(Rule, functions.on_slow)},
    {"on-stall", .parse = option_on_stall, offsetof(Rule, functions)},
    {"for", .parse = setting_timeout, offsetof(Rule, duration_ns)},
    {"snapshot", .parse = option_flag, offsetof(Rule, snapshot)},
    {0},
};

static int add_rule(Rules *rules, const char *name, SettingsKeys *ret, Error *error) {
    ARRAY_FOREACH(rule, rules)
        if (streq(rule->name, name))
            return error_set(error, -EINVAL, "there are two rules named '%s'", name);
    if (ARRAY_PUSH(rules, (Rule){0}) < 0)
        return error_oom(error);

    Rule *rule = &rules->items[rules->count - 1];
    *ret = (SettingsKeys){rule_keys, rule};
    return option_text(name, &rule->name, error);
}

static int enter_section(void *context, const char *heading, SettingsKeys *ret, Error *error) {
    AlertsConfig *config = context;
    size_t length = strcspn(heading, BLANKS);
    const char *name = heading + length + strspn(heading + length, BLANKS);

    if (*name && length == strlen("rule") && strncasecmp(heading, "rule", length) == 0)
        return add_rule(&config->rules, name, ret, error);
    if (*heading && strcasecmp(heading, "alerts") != 0)
        return error_set(error, -EINVAL, "unknown section [%s]; use [alerts] or [rule NAME]",
                         heading);

    *ret = (SettingsKeys){general_keys, config};
    return 0;
}

int alerts_config_load(const char *path, AlertsConfig *ret, Error *error) {
    _cleanup_(alerts_config_clear) AlertsConfig config = {
        .rate_limit = DEFAULT_RATE_LIMIT,
        .retry_ns = DEFAULT_RETRY_NS,
        .request_timeout_ns = DEFAULT_REQUEST_TIMEOUT_NS,
        .polling.interval_ns = DEFAULT_POLL_INTERVAL_NS,
        .polling.timeout_ns = DEFAULT_POLL_TIMEOUT_NS,
    };

    int r = settings_read_sections(path ?: SYSTEM_CONFIG, enter_section, &config, error);
    if (r < 0 && (path || r != -ENOENT))
        return r;

    ARRAY_FOREACH(rule, &config.rules)
        if (rule->duration_ns && function_specs_are_empty(&rule->functions))
            return error_set(
                error, -EINVAL,
                "%s: the rule '%s' has 'for' but nothing to arm; add on-slow or on-call, or on-stall",
                path ?: SYSTEM_CONFIG, rule->name);

    *ret = TAKE_STRUCT(config);
    return 0;
}

static int choose_state_directory(AlertsConfig *config, Error *error) {
    const char *from_systemd = getenv("STATE_DIRECTORY"), *state = getenv("XDG_STATE_HOME"),
               *home = getenv("HOME");

    if (from_systemd && *from_systemd)
        config->state_directory = strndup(from_systemd, strcspn(from_systemd, ":"));
    else if (config->polling.urls.count == 0)
        return 0;
    else if (state && *state)
        config->state_directory = text_format("%s/pttrace-alerts", state);
    else if (geteuid() == 0)
        config->state_directory = strdup(SYSTEM_STATE);
    else if (home && *home)
        config->state_directory = text_format("%s/.local/state/pttrace-alerts", home);
    else
        return error_set(error, -EINVAL, "HOME is not set; give --state-directory DIR");
    return config->state_directory ? 0 : error_oom(error);
}

static int match_host(Polling *polling, Error *error) {
    struct utsname names;

    if (labels_get(&polling->match, "host"))
        return error_set(error, -EINVAL, "alertmanager-match cannot name the host; set 'host'");
    if (!polling->host && uname(&names) < 0)
        return error_set_errno(error, negative_errno(), "cannot get the hostname");
    if ((!polling->host && text_assign(&polling->host, names.nodename) < 0) ||
        labels_set(&polling->match, "host", polling->host) < 0)
        return error_oom(error);
    return 0;
}

int alerts_config_complete(AlertsConfig *config, Error *error) {
    int r = config->state_directory ? 0 : choose_state_directory(config, error);
    if (r < 0)
        return r;

    if (config->polling.urls.count > 0)
        return match_host(&config->polling, error);
    return config->listen ? 0 : option_text(DEFAULT_LISTEN, &config->listen, error);
}

void alerts_config_clear(AlertsConfig *config) {
    free(config->token_file);
    free(config->listen);
    free(config->socket);
    free(config->tls_cert);
    free(config->tls_key);
    free(config->state_directory);
    strings_clear(&config->polling.urls);
    free(config->polling.token_file);
    free(config->polling.ca_file);
    free(config->polling.host);
    labels_clear(&config->polling.match);
    ARRAY_FOREACH(rule, &config->rules)
        rule_clear(rule);
    array_clear(&config->rules);
}
