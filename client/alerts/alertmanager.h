/* One Alertmanager, and the request that asks it for this host's alerts. */
#pragma once

#include <curl/curl.h>

#include "client/alerts/batch.h"
#include "client/alerts/config.h"

typedef struct Alertmanager {
    const AlertsConfig *config;
    char *name; /* Its URL without a user or a password, for the log and the metrics. */
    CURL *request;
    Buffer body;
    char complaint[CURL_ERROR_SIZE];
} Alertmanager;

/* `server` is zeroed, and must not move. Clear it whether or not this fails. */
int alertmanager_init(Alertmanager *server, const char *url_text, const AlertsConfig *config,
                      Error *error);
void alertmanager_clear(Alertmanager *server);

/* Reads the answer once the request has ended with `result`. Otherwise as listing_parse(). */
int alertmanager_take_listing(Alertmanager *server, CURLcode result, AlertBatch *ret, Error *error);
