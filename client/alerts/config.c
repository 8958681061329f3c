#include "client/alerts/config.h"

#include <strings.h>

#include "common/settings.h"
#include "common/text.h"
#include "proto/attach-options.h"
#include "proto/trigger-spec.h"

#define SYSTEM_CONFIG "/etc/pttrace/alerts.conf"
#define BLANKS " \t"
#define DEFAULT_LISTEN "127.0.0.1:9779"
#define DEFAULT_RETRY_NS (120 * NS_PER_S)
#define DEFAULT_REQUEST_TIMEOUT_NS (10 * NS_PER_S)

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

static const Option general_keys[] = {
    {"token-file", .parse = option_text, offsetof(AlertsConfig, token_file)},
    {"listen", .parse = option_text, offsetof(AlertsConfig, listen)},
    {"socket", .parse = option_text, offsetof(AlertsConfig, socket)},
    {"tls-cert", .parse = option_text, offsetof(AlertsConfig, tls_cert)},
    {"tls-key", .parse = option_text, offsetof(AlertsConfig, tls_key)},
    {"rate-limit", .parse = option_count, offsetof(AlertsConfig, rate_limit)},
    {"retry-for", .parse = option_duration, offsetof(AlertsConfig, retry_ns)},
    {"request-timeout", .parse = setting_timeout, offsetof(AlertsConfig, request_timeout_ns)},
    {0},
};

static const Option rule_keys[] = {
    {"match", .parse = parse_labels, offsetof(Rule, match)},
    {"session", .parse = parse_template, offsetof(Rule, session)},
    {"pid", .parse = parse_template, offsetof(Rule, pid)},
    {"unit", .parse = parse_template, offsetof(Rule, unit)},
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
        .listen = strdup(DEFAULT_LISTEN),
        .rate_limit = DEFAULT_RATE_LIMIT,
        .retry_ns = DEFAULT_RETRY_NS,
        .request_timeout_ns = DEFAULT_REQUEST_TIMEOUT_NS,
    };
    if (!config.listen)
        return error_oom(error);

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

void alerts_config_clear(AlertsConfig *config) {
    free(config->token_file);
    free(config->listen);
    free(config->socket);
    free(config->tls_cert);
    free(config->tls_key);
    ARRAY_FOREACH(rule, &config->rules)
        rule_clear(rule);
    array_clear(&config->rules);
}
