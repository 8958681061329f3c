/* The body that Alertmanager and Grafana send. */
#pragma once

#include "common/schema.h"

#define WEBHOOK_MAX_BYTES MIB

enum { ALERT_MAX_LABELS = 256 };

typedef enum AlertStatus { ALERT_FIRING, ALERT_RESOLVED } AlertStatus;

typedef struct Alert {
    AlertStatus status;
    Labels labels;
    char *fingerprint;
    char *starts_at;
} Alert;

typedef struct Webhook {
    ARRAY(Alert) alerts;
} Webhook;

DECLARE_SCHEMA(Alert, alert)
DECLARE_SCHEMA(Webhook, webhook)

int webhook_parse(Bytes body, Webhook *ret, Error *error);

/* The same for every repeat of an alert, and another once it has resolved and fires anew. */
uint64_t alert_identity(const Alert *alert);

const char *alert_name(const Alert *alert);

/* Continues a hash with a string, which may be NULL; and with labels, in whatever order. */
uint64_t hash_text(uint64_t hash, const char *text);
uint64_t hash_labels(uint64_t hash, const Labels *labels);
