/* One alert, and what tells it from others. */
#pragma once

#include "common/schema.h"
#include "common/text.h"

enum { ALERT_MAX_LABELS = 256 };

typedef enum AlertStatus { ALERT_FIRING, ALERT_RESOLVED } AlertStatus;

typedef struct Alert {
    AlertStatus status;
    bool suppressed; /* Silenced or inhibited. Only Alertmanager's API shows such alerts. */
    Labels labels;
    Labels annotations;
    char *fingerprint;
    char *starts_at;
    char *generator_url;
} Alert;

DECLARE_SCHEMA(Alert, alert)

/* Its startsAt in milliseconds since 1970, or 0 if that is no RFC 3339 time. */
int64_t alert_start_ms(const Alert *alert);

/* The same each time that the alert fires: from its fingerprint, or else its labels. */
uint64_t alert_key(const Alert *alert);

/* The same for every repeat of an alert, and another once it has resolved and fires anew. */
uint64_t alert_identity(const Alert *alert);

const char *alert_name(const Alert *alert);

#define alert_log(alert, format, ...) \
    print_note("alert %.100s: " format, alert_name(alert), ##__VA_ARGS__)

/* Continues a hash with a string, which may be NULL; and with labels, in whatever order. */
uint64_t hash_text(uint64_t hash, const char *text);
uint64_t hash_labels(uint64_t hash, const Labels *labels);
