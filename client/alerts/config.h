/* The receiver's settings, from its command line and its optional configuration file. */
#pragma once

#include "client/alerts/rule.h"
#include "common/options.h"

enum { MAX_ALERTMANAGERS = 16 };

typedef struct Polling {
    Strings urls; /* Without any, there is no polling. */
    char *token_file;
    char *ca_file;
    char *host;
    Labels
        match; /* What an alert must have. It includes the host once the settings are complete. */
    uint64_t interval_ns;
    uint64_t timeout_ns;
} Polling;

typedef struct AlertsConfig {
    char *token_file;
    char *listen; /* NULL: nowhere. */
    char *socket; /* NULL: where ptctl would look. */
    char *tls_cert;
    char *tls_key;
    char *state_directory; /* NULL: nothing outlives the receiver. */
    uint32_t rate_limit;   /* Alerts a minute, for the same sessions and rule. */
    uint64_t retry_ns;
    uint64_t request_timeout_ns;
    Polling polling;
    Rules rules;
} AlertsConfig;

OptionParser option_alertmanager; /* Strings, with one more URL each time */

/* With a NULL path, reads the default file if there is one. */
int alerts_config_load(const char *path, AlertsConfig *ret, Error *error);

/* Fills in the defaults that depend on other settings, once the command line has had its say. */
int alerts_config_complete(AlertsConfig *config, Error *error);

void alerts_config_clear(AlertsConfig *config);
