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

const Schema webhook_schema =
    SCHEMA(Webhook, OBJECTS_FIELD(Webhook, alerts, "alerts", alert_schema));

/* Before they are read, which takes time by the square of their number. */
static bool has_too_many_labels(json_object *alerts) {
    size_t count =
        json_object_is_type(alerts, json_type_array) ? json_object_array_length(alerts) : 0;

    for (size_t i = 0; i < count; i++) {
        json_object *labels =
            json_object_object_get(json_object_array_get_idx(alerts, i), "labels");

        if (json_object_is_type(labels, json_type_object) &&
            json_object_object_length(labels) > ALERT_MAX_LABELS)
            return true;
    }
    return false;
}

int webhook_parse(Bytes body, Webhook *ret, Error *error) {
    static const char byte_order_mark[] = "\ufeff";
    const size_t mark_size = strlen(byte_order_mark);
    _cleanup_json_ json_object *root = NULL;

    if (body.size >= mark_size && memcmp(body.data, byte_order_mark, mark_size) == 0)
        body = (Bytes){body.data + mark_size, body.size - mark_size};

    int r = json_parse_object(body, &root, error);
    if (r < 0)
        return r;
    if (has_too_many_labels(json_object_object_get(root, "alerts")))
        return error_set(error, -EINVAL, "an alert has more than %d labels", ALERT_MAX_LABELS);
    return schema_read(&webhook_schema, root, UNKNOWN_KEYS_IGNORED, ret, error);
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
