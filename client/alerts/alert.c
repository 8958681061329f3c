#include "client/alerts/alert.h"

#include <ctype.h>
#include <time.h>
#include <xxhash.h>

static const char *const status_names[] = {"firing", "resolved", NULL};

// clang-format off
const Schema alert_schema = SCHEMA(Alert,
    ENUM_FIELD(Alert, status, "status", status_names),
    FIELD(Alert, labels, "labels", .optional = true),
    FIELD(Alert, annotations, "annotations", .optional = true),
    FIELD(Alert, fingerprint, "fingerprint", .optional = true),
    FIELD(Alert, starts_at, "startsAt", .optional = true),
    FIELD(Alert, generator_url, "generatorURL", .optional = true));
// clang-format on

uint64_t hash_text(uint64_t hash, const char *text) {
    return XXH64(text ?: "", text ? strlen(text) + 1 : 0, hash);
}

uint64_t hash_labels(uint64_t hash, const Labels *labels) {
    uint64_t sum = hash;

    ARRAY_FOREACH(label, labels)
        sum += hash_text(hash_text(hash, label->key), label->value);
    return sum;
}

/*
 * One instant has many spellings. Grafana writes local times, and Alertmanager writes nanoseconds
 * in a webhook but cuts them to milliseconds in its API.
 */
int64_t alert_start_ms(const Alert *alert) {
    struct tm time = {0};
    int64_t ms = 0;
    const char *rest = strptime(alert->starts_at ?: "", "%Y-%m-%dT%H:%M:%S", &time);

    if (rest && *rest == '.')
        for (int64_t worth = 100; isdigit((unsigned char)*++rest); worth /= 10)
            ms += (*rest - '0') * worth;
    if (!rest || !strptime(rest, "%z", &time))
        return 0;

    long offset = time.tm_gmtoff; /* timegm() resets it. */
    return (timegm(&time) - offset) * 1000 + ms;
}

uint64_t alert_key(const Alert *alert) {
    return alert->fingerprint && *alert->fingerprint ? hash_text(0, alert->fingerprint)
                                                     : hash_labels(0, &alert->labels);
}

uint64_t alert_identity(const Alert *alert) {
    int64_t start = alert_start_ms(alert);

    return start ? XXH64(&start, sizeof(start), alert_key(alert))
                 : hash_text(alert_key(alert), alert->starts_at);
}

const char *alert_name(const Alert *alert) {
    return labels_get(&alert->labels, "alertname") ?: "without a name";
}
