/* The body that Alertmanager and Grafana send. */
#pragma once

#include "common/schema.h"
#include "common/text.h"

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
    uint64_t truncated; /* How many more the sender left out. */
    size_t malformed;   /* How many could not be read. */
} Webhook;

DECLARE_SCHEMA(Alert, alert)

void webhook_clear(Webhook *webhook);

/* It fails if no alert can be read. If only some cannot, `error` is about the first of those. */
int webhook_parse(Bytes body, Webhook *ret, Error *error);

/* The same for every repeat of an alert, and another once it has resolved and fires anew. */
uint64_t alert_identity(const Alert *alert);

const char *alert_name(const Alert *alert);

#define alert_log(alert, format, ...) \
    print_note("alert %.100s: " format, alert_name(alert), ##__VA_ARGS__)

/* Continues a hash with a string, which may be NULL; and with labels, in whatever order. */
uint64_t hash_text(uint64_t hash, const char *text);
uint64_t hash_labels(uint64_t hash, const Labels *labels);
