/* The receiver's settings, from its command line and its optional configuration file. */
#pragma once

#include "client/alerts/rule.h"

typedef struct AlertsConfig {
    char *token_file;
    char *listen;
    char *socket; /* NULL: where ptctl would look. */
    char *tls_cert;
    char *tls_key;
    uint32_t rate_limit; /* Alerts a minute, for the same sessions and rule. */
    uint64_t retry_ns;
    uint64_t request_timeout_ns;
    Rules rules;
} AlertsConfig;

/* With a NULL path, reads the default file if there is one. */
int alerts_config_load(const char *path, AlertsConfig *ret, Error *error);
void alerts_config_clear(AlertsConfig *config);
