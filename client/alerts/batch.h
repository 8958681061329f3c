/* Alerts as they arrive: in a webhook of Alertmanager or Grafana, or from Alertmanager's API. */
#pragma once

#include "client/alerts/alert.h"

#define WEBHOOK_MAX_BYTES MIB
#define LISTING_MAX_BYTES (4 * MIB)

typedef struct AlertBatch {
    ARRAY(Alert) alerts;
    uint64_t truncated; /* How many more the sender left out. */
    size_t malformed;   /* How many could not be read. */
} AlertBatch;

void alert_batch_clear(AlertBatch *batch);

/* It fails if no alert can be read. If only some cannot, `error` is about the first of those. */
int webhook_parse(Bytes body, AlertBatch *ret, Error *error);

/* The same for the answer to GET /api/v2/alerts. */
int listing_parse(Bytes body, AlertBatch *ret, Error *error);
