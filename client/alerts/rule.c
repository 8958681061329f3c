#include "client/alerts/rule.h"

#include "common/quantity.h"
#include "common/text.h"

void rule_clear(Rule *rule) {
    free(rule->name);
    labels_clear(&rule->match);
    free(rule->session);
    free(rule->pid);
    free(rule->unit);
    free(rule->cgroup);
    free(rule->container);
    labels_clear(&rule->session_labels);
    strings_clear(&rule->functions.on_call);
    strings_clear(&rule->functions.on_slow);
}

const Rule *rules_find(const Rules *rules, const Alert *alert) {
    static const Rule fallback = {0};

    ARRAY_FOREACH(rule, rules)
        if (labels_include(&alert->labels, &rule->match))
            return rule;
    return &fallback;
}

int rule_check_template(const char *text, Error *error) {
    for (const char *brace = text; (brace = strpbrk(brace, "{}")); brace++) {
        size_t length = strcspn(brace + 1, "{}");

        if (*brace == '}' || length == 0 || brace[1 + length] != '}')
            return error_set(error, -EINVAL, "in '%s', braces must hold a label's name: {job}",
                             text);
        brace += 1 + length;
    }
    return 0;
}

/* -ENOENT if the alert lacks a label. As in Prometheus, an empty one is as good as none. */
static int expand(const char *text, const Labels *labels, char **ret) {
    _cleanup_(array_clear) Buffer out = {0};

    for (const char *brace; (brace = strchr(text, '{')); text = strchr(brace, '}') + 1) {
        _cleanup_free_ char *name = strndup(brace + 1, strcspn(brace + 1, "}"));
        if (!name)
            return -ENOMEM;

        const char *value = labels_get(labels, name);
        if (!value || !*value)
            return -ENOENT;
        if (buffer_append(&out, text, (size_t)(brace - text)) < 0 ||
            buffer_append(&out, value, strlen(value)) < 0)
            return -ENOMEM;
    }
    if (buffer_append(&out, text, strlen(text) + 1) < 0)
        return -ENOMEM;

    *ret = (char *)TAKE_PTR(out.items);
    return 0;
}

static int expand_pid(const char *text, const Labels *labels, pid_t *ret) {
    _cleanup_free_ char *digits = NULL;
    uint64_t pid;
    Error ignored;

    int r = expand(text, labels, &digits);
    if (r < 0)
        return r;
    if (parse_number(digits, 1, INT32_MAX, &pid, &ignored) < 0)
        return -ENOENT;

    *ret = (pid_t)pid;
    return 0;
}

static void selector_clear(Selector *selector) {
    free(selector->session);
    free(selector->unit);
    free(selector->cgroup);
    free(selector->container);
    labels_clear(&selector->labels);
}

static int add_selector(Selectors *selectors, const Rule *rule, const Labels *labels) {
    _cleanup_(selector_clear) Selector which = {0};

    int r = ARRAY_RESERVE(selectors, 1);
    if (r >= 0 && rule->session)
        r = expand(rule->session, labels, &which.session);
    if (r >= 0 && rule->pid)
        r = expand_pid(rule->pid, labels, &which.pid);
    if (r >= 0 && rule->unit)
        r = expand(rule->unit, labels, &which.unit);
    if (r >= 0 && rule->cgroup)
        r = expand(rule->cgroup, labels, &which.cgroup);
    if (r >= 0 && rule->container)
        r = expand(rule->container, labels, &which.container);
    ARRAY_FOREACH(label, &rule->session_labels) {
        _cleanup_free_ char *value = NULL;

        if (r >= 0)
            r = expand(label->value, labels, &value);
        if (r >= 0)
            r = labels_set(&which.labels, label->key, value);
    }
    if (r >= 0)
        selectors->items[selectors->count++] = TAKE_STRUCT(which);
    return r == -ENOENT ? 0 : r;
}

int rule_select(const Rule *rule, const Alert *alert, Selectors *ret) {
    /* One after another, since a pid goes stale at a restart while its unit lives on. */
    static const Rule usual[] = {
        {.session = "{session}"},     {.pid = "{pid}"}, {.unit = "{unit}"}, {.cgroup = "{cgroup}"},
        {.container = "{container}"},
    };
    int r = 0;

    if (rule->session || rule->pid || rule->unit || rule->cgroup || rule->container ||
        rule->session_labels.count > 0)
        return add_selector(ret, rule, &alert->labels);
    for (size_t i = 0; r >= 0 && i < ELEMENTSOF(usual); i++)
        r = add_selector(ret, &usual[i], &alert->labels);
    return r;
}

void selectors_clear(Selectors *selectors) {
    ARRAY_FOREACH(selector, selectors)
        selector_clear(selector);
    array_clear(selectors);
}
