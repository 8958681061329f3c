#include "client/alerts/batch.h"

typedef int JsonParser(Bytes text, json_object **ret, Error *error);
typedef int AlertReader(json_object *json, Alert *ret, Error *error);

void alert_batch_clear(AlertBatch *batch) {
    ARRAY_CLEAR_WITH(&batch->alerts, alert_clear);
}

/* A sender passes on any text that it scraped. No C string holds a NUL, so it becomes U+FFFD. */
static int parse_json(Bytes body, JsonParser *parse, json_object **ret, Error *error) {
    _cleanup_free_ char *text = malloc(body.size + 1);
    if (!text)
        return error_oom(error);

    *(char *)mempcpy(text, body.data ?: (const uint8_t *)"", body.size) = '\0';
    for (char *escape = text; (escape = strchr(escape, '\\')) && escape[1]; escape += 2)
        if (skip_prefix(escape, "\\u0000"))
            memcpy(escape + 2, (char[]){'f', 'f', 'f', 'd'}, 4);

    const char *start = skip_prefix(text, "\ufeff") ?: text;
    return parse((Bytes){(const uint8_t *)start, body.size - (size_t)(start - text)}, ret, error);
}

/* Nothing depends on an alert's annotations and link, so a flaw in them must not cost the alert. */
static int repair_details(json_object *json) {
    json_object *given = json_object_object_get(json, "annotations");
    _cleanup_json_ json_object *kept = json_object_new_object();
    json_object_iter each;

    if (!json_object_is_type(json_object_object_get(json, "generatorURL"), json_type_string))
        json_object_object_del(json, "generatorURL");
    if (kept && json_object_is_type(given, json_type_object))
        json_object_object_foreachC(given, each) {
            if (each.val && json_object_object_length(kept) < ALERT_MAX_LABELS &&
                json_set(kept, each.key, json_new_text(json_object_get_string(each.val) ?: "")) < 0)
                return -ENOMEM;
        }
    return json_set(json, "annotations", TAKE_PTR(kept));
}

static int read_alert(json_object *json, Alert *ret, Error *error) {
    json_object *labels = json_object_object_get(json, "labels");

    /* Before they are read, which takes time by the square of their number. */
    if (json_object_is_type(labels, json_type_object) &&
        json_object_object_length(labels) > ALERT_MAX_LABELS)
        return error_set(error, -EINVAL, "it has more than %d labels", ALERT_MAX_LABELS);
    if (json_object_is_type(json, json_type_object) && repair_details(json) < 0)
        return error_oom(error);
    return schema_read(&alert_schema, json, UNKNOWN_KEYS_IGNORED, ret, error);
}

/*
 * The API lists only alerts that fire, and its `status` is an object. The state there is "active",
 * "suppressed", or "unprocessed" until the silences have been looked at.
 */
static int read_listed_alert(json_object *json, Alert *ret, Error *error) {
    json_object *state = json_object_object_get(json_object_object_get(json, "status"), "state");
    if (!json_object_is_type(state, json_type_string))
        return error_set(error, -EINVAL, "status: expected an object with a state");

    bool active = streq(json_object_get_string(state), "active");
    if (json_set(json, "status", json_new_text("firing")) < 0)
        return error_oom(error);

    int r = read_alert(json, ret, error);
    if (r >= 0)
        ret->suppressed = !active;
    return r;
}

static int read_alerts(json_object *array, AlertReader *reader, AlertBatch *ret, Error *error) {
    _cleanup_(alert_batch_clear) AlertBatch batch = {0};

    for (size_t i = 0; i < json_object_array_length(array); i++) {
        Alert alert = {0};
        Error why;

        if (ARRAY_RESERVE(&batch.alerts, 1) < 0)
            return error_oom(error);

        int r = reader(json_object_array_get_idx(array, i), &alert, &why);
        if (r == -ENOMEM)
            return error_oom(error);
        if (r >= 0)
            batch.alerts.items[batch.alerts.count++] = alert;
        else if (batch.malformed++ == 0)
            error_format(error, 0, "alert %zu: %s", i + 1, why.text);
    }
    if (batch.malformed > 0 && batch.alerts.count == 0)
        return -EINVAL;

    *ret = TAKE_STRUCT(batch);
    return 0;
}

int webhook_parse(Bytes body, AlertBatch *ret, Error *error) {
    _cleanup_json_ json_object *root = NULL;

    int r = parse_json(body, json_parse_object, &root, error);
    if (r < 0)
        return r;

    json_object *alerts = json_object_object_get(root, "alerts");
    if (!json_object_is_type(alerts, json_type_array))
        return error_set(error, -EINVAL, "alerts: expected an array");

    int64_t truncated = json_object_get_int64(json_object_object_get(root, "truncatedAlerts"));
    r = read_alerts(alerts, read_alert, ret, error);
    if (r >= 0)
        ret->truncated = (uint64_t)MAX(truncated, 0);
    return r;
}

int listing_parse(Bytes body, AlertBatch *ret, Error *error) {
    _cleanup_json_ json_object *root = NULL;

    int r = parse_json(body, json_parse_array, &root, error);
    return r < 0 ? r : read_alerts(root, read_listed_alert, ret, error);
}
