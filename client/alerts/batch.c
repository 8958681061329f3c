#include "client/alerts/webhook.h"

#include <time.h>
#include <xxhash.h>

static const char *const status_names[] = {"firing", "resolved", NULL};

// clang-format off
const Schema alert_schema = SCHEMA(Alert,
    ENUM_FIELD(Alert, status, "status", status_names),
    FIELD(Alert, labels, "labels", .optional = true),
    FIELD(Alert, fingerprint, "fingerprint", .optional = true),
    FIELD(Alert, starts_at, "startsAt", .optional = true));
// clang-format on

void webhook_clear(Webhook *webhook) {
    ARRAY_FOREACH(alert, &webhook->alerts)
        alert_clear(alert);
    array_clear(&webhook->alerts);
}

/* A sender passes on whatever text it has scraped. No C string holds a NUL, so it becomes U+FFFD.
 */
static int parse_json(Bytes body, json_object **ret, Error *error) {
    _cleanup_free_ char *text = malloc(body.size + 1);
    if (!text)
        return error_oom(error);

    *(char *)mempcpy(text, body.data ?: (const uint8_t *)"", body.size) = '\0';
    for (char *escape = text; (escape = strchr(escape, '\\')) && escape[1]; escape += 2)
        if (skip_prefix(escape, "\\u0000"))
            memcpy(escape + 2, (char[]){'f', 'f', 'f', 'd'}, 4);

    const char *start = skip_prefix(text, "\ufeff") ?: text;
    return json_parse_object((Bytes){(const uint8_t *)start, body.size - (size_t)(start - text)},
                             ret, error);
}

static int read_alert(json_object *json, Alert *ret, Error *error) {
    json_object *labels = json_object_object_get(json, "labels");

    /* Before they are read, which takes time by the square of their number. */
    if (json_object_is_type(labels, json_type_object) &&
        json_object_object_length(labels) > ALERT_MAX_LABELS)
        return error_set(error, -EINVAL, "it has more than %d labels", ALERT_MAX_LABELS);
    return schema_read(&alert_schema, json, UNKNOWN_KEYS_IGNORED, ret, error);
}

int webhook_parse(Bytes body, Webhook *ret, Error *error) {
    _cleanup_(webhook_clear) Webhook webhook = {0};
    _cleanup_json_ json_object *root = NULL;

    int r = parse_json(body, &root, error);
    if (r < 0)
        return r;

    json_object *alerts = json_object_object_get(root, "alerts");
    if (!json_object_is_type(alerts, json_type_array))
        return error_set(error, -EINVAL, "alerts: expected an array");

    for (size_t i = 0; i < json_object_array_length(alerts); i++) {
        Alert alert = {0};
        Error why;

        if (ARRAY_RESERVE(&webhook.alerts, 1) < 0 ||
            (r = read_alert(json_object_array_get_idx(alerts, i), &alert, &why)) == -ENOMEM)
            return error_oom(error);
        if (r >= 0)
            webhook.alerts.items[webhook.alerts.count++] = alert;
        else if (webhook.malformed++ == 0)
            error_format(error, 0, "alert %zu: %s", i + 1, why.text);
    }
    if (webhook.malformed > 0 && webhook.alerts.count == 0)
        return -EINVAL;

    int64_t truncated = json_object_get_int64(json_object_object_get(root, "truncatedAlerts"));
    webhook.truncated = (uint64_t)MAX(truncated, 0);
    *ret = TAKE_STRUCT(webhook);
    return 0;
}

uint64_t hash_text(uint64_t hash, const char *text) {
    return XXH64(text ?: "", text ? strlen(text) + 1 : 0, hash);
}

uint64_t hash_labels(uint64_t hash, const Labels *labels) {
    uint64_t sum = hash;

    ARRAY_FOREACH(label, labels)
        sum += hash_text(hash_text(hash, label->key), label->value);
    return sum;
}

/* Grafana writes local times, so one instant has many spellings. */
static uint64_t hash_time(const char *text) {
    struct tm time = {0};
    double fraction = 0;
    char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &time) : NULL;

    if (rest && *rest == '.')
        fraction = strtod(rest, &rest);
    if (!rest || !strptime(rest, "%z", &time))
        return hash_text(0, text);

    long offset = time.tm_gmtoff; /* timegm() resets it. */
    return XXH64(&fraction, sizeof(fraction), (uint64_t)(timegm(&time) - offset));
}

uint64_t alert_identity(const Alert *alert) {
    uint64_t start = hash_time(alert->starts_at);

    return alert->fingerprint && *alert->fingerprint ? hash_text(start, alert->fingerprint)
                                                     : hash_labels(start, &alert->labels);
}

const char *alert_name(const Alert *alert) {
    return labels_get(&alert->labels, "alertname") ?: "without a name";
}
